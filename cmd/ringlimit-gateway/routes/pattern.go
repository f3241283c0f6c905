package routes

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	// maxPatternSegments lets one word hold every position in a pattern.
	maxPatternSegments = 63
	anySegment         = "{}"
)

// A pattern is a route's path: canonical segments, of which anySegment stands for a {name}.
type pattern []string

var (
	placeholder = regexp.MustCompile(`^\{[\w-]+\}$`)
	// foreign finds other routers' placeholders, and regular expressions. "/$batch" and "/items(1)" are plain paths.
	foreign = regexp.MustCompile(`^:|[*?#;{}<>\[\]|^\\]|\.\+|\$$`)
	// anyEnd is how other routers say what a prefix says by itself.
	anyEnd = regexp.MustCompile(`(/?\(?/?\.?\*+\)?\??|/\{\w*\.\.\.\}|/\*\w+|/\??)?\$?$`)
	word   = regexp.MustCompile(`^\W*(?:P<|\w+:)?([a-z]\w+)\W*$`)
	query  = regexp.MustCompile(`(\?\w+=|#).*`)
)

// parsePattern also returns the name of each segment that is a placeholder, and "" for the others.
func parsePattern(path string) (p pattern, names []string, err error) {
	if path != "" && path[0] != '/' {
		return nil, nil, misspelt(path)
	}
	for part := range strings.SplitSeq(path, "/") {
		if placeholder.MatchString(part) {
			p, names = append(p, anySegment), append(names, strings.Trim(part, "{}"))
			continue
		}
		if foreign.MatchString(part) {
			return nil, nil, misspelt(path)
		}
		segments, err := appendSegments(nil, part)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range segments {
			if s.text != "" {
				p, names = append(p, s.text), append(names, "")
			}
		}
	}
	if len(p) > maxPatternSegments {
		return nil, nil, fmt.Errorf("the path has more than %d segments", maxPatternSegments)
	}
	return p, names, nil
}

// misspelt refuses a path that would never match, with the spelling that was probably meant.
func misspelt(path string) error {
	plain := strings.NewReplacer("[^/]", "[]", `\/`, "/", `\.`, ".").Replace(strings.TrimLeft(path, "~^ "))
	plain = anyEnd.ReplaceAllString(query.ReplaceAllString(plain, ""), "")
	parts := strings.Split(strings.TrimPrefix(plain, "/"), "/")
	for i, part := range parts {
		if placeholder.MatchString(part) || !foreign.MatchString(part) {
			continue
		}
		parts[i] = "{id}"
		if name := word.FindStringSubmatch(part); name != nil {
			parts[i] = "{" + name[1] + "}"
		}
	}
	return fmt.Errorf("path %q must be a plain prefix, in which {name} stands for a whole segment; write %q",
		path, "/"+strings.Join(parts, "/"))
}

// matches reports whether any reading of the path starts with p. Servers differ on whether an encoded slash divides a
// segment and on whether a blank one counts, so it follows every reading at once: bit i of reached says that some
// reading has matched p[:i].
func (p pattern) matches(path []segment) bool {
	reached, all := uint64(1), uint64(1)<<len(p)
	for _, s := range path {
		if reached == 0 || reached&all != 0 {
			break
		}
		reached = p.advance(reached, s)
	}
	return reached&all != 0
}

func (p pattern) advance(reached uint64, s segment) (next uint64) {
	for i, want := range p {
		if reached&(1<<i) == 0 {
			continue
		}
		if want == anySegment || want == s.text || i == len(p)-1 && startsWithWord(s.text, want) {
			next |= 1 << (i + 1)
		}
		if s.text == "" || s.joined && i > 0 && p[i-1] == anySegment {
			next |= 1 << i
		}
	}
	return next
}

// startsWithWord lets /login cover /login.json, but not /logins.
func startsWithWord(text, word string) bool {
	rest, ok := strings.CutPrefix(text, word)
	return ok && (rest == "" || !isWordByte(rest[0]))
}

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c >= 0x80
}

// covers reports whether p matches every path that other does.
func (p pattern) covers(other pattern) bool {
	path := make([]segment, len(other))
	for i, text := range other {
		path[i].text = text
	}
	return p.matches(path)
}
