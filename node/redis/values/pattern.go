package values

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
)

// maxPatternBytes bounds the time that one name can take to match, which is at most the product of the two lengths.
const maxPatternBytes = 1 << 10

// The errors of SCAN and its kin.
var (
	ErrCursor      = errors.New("ERR invalid cursor")
	errLongPattern = errors.New("ERR a pattern can have at most 1024 bytes in ringlimit")
)

// ScanOptions are those of SCAN and its kin. The zero value takes every name.
type ScanOptions struct {
	Pattern  []byte // nil for any name
	Count    int64  // 0 if not given
	Type     []byte // nil for any
	NoValues bool
}

const (
	optionMatch command.Option = 1 << iota
	optionCount
	optionType
	optionNoValues
)

var scanKeywords = command.Keywords{
	{Name: "match", Value: "<pattern>", Option: optionMatch}, {Name: "count", Value: "<n>", Option: optionCount},
	{Name: "type", Value: "<type>", Option: optionType}, {Name: "novalues", Option: optionNoValues},
}

// Parse reads the arguments after the cursor.
func (o *ScanOptions) Parse(args [][]byte, ofHash, ofKeys bool) error {
	for options := (command.Options{Args: args}); options.More(); {
		option, err := options.Next(scanKeywords)
		switch {
		case err != nil || option == optionType && !ofKeys:
			return command.ErrSyntax
		case option == optionNoValues && !ofHash:
			return errors.New("ERR NOVALUES option can only be used in HSCAN")
		case option == optionNoValues:
			o.NoValues = true
		case option == optionType:
			o.Type = options.Value
		case option == optionMatch && len(options.Value) > maxPatternBytes:
			return errLongPattern
		case option == optionMatch:
			o.Pattern = append([]byte{}, options.Value...)
		default:
			if o.Count, err = parseInt(options.Value); err != nil {
				return err
			}
			if o.Count < 1 {
				return command.ErrSyntax
			}
		}
	}
	return nil
}

// Matches reports whether a name fits the pattern.
func (o *ScanOptions) Matches(name []byte) bool { return o.Pattern == nil || match(o.Pattern, name) }

// match is Redis's glob, which works on bytes, lets * cross a slash, and takes any pattern. Go's libraries do not.
func match(pattern, name []byte) bool {
	if len(name) == 0 {
		return len(pattern) == 0 || string(pattern) == "*"
	}
	var afterStar, retry []byte // where to go on if what follows the last star fails
	for len(name) > 0 {
		if len(pattern) > 0 && pattern[0] == '*' {
			pattern, afterStar, retry = pattern[1:], pattern[1:], name
			if len(pattern) == 0 {
				return true
			}
		} else if rest, ok := matchByte(pattern, name[0]); ok {
			pattern, name = rest, name[1:]
		} else if len(retry) > 0 {
			pattern, name, retry = afterStar, retry[1:], retry[1:]
		} else {
			return false
		}
	}
	for len(pattern) > 0 && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return len(pattern) == 0
}

// matchByte tries the first part of a pattern, which is not a star.
func matchByte(pattern []byte, c byte) (rest []byte, ok bool) {
	switch {
	case len(pattern) == 0:
		return nil, false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	}
	return pattern[1:], pattern[0] == c
}

func matchClass(class []byte, c byte) (rest []byte, ok bool) {
	negated := len(class) > 0 && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for len(class) > 0 {
		switch {
		case class[0] == '\\' && len(class) > 1:
			ok, class = ok || class[1] == c, class[2:]
		case class[0] == ']':
			return class[1:], ok != negated
		case len(class) > 2 && class[1] == '-':
			ok, class = ok || min(class[0], class[2]) <= c && c <= max(class[0], class[2]), class[3:]
		default:
			ok, class = ok || class[0] == c, class[1:]
		}
	}
	return nil, ok != negated
}
