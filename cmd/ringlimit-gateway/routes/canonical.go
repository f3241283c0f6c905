package routes

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxDecodings bounds the layers of percent-encoding: each proxy on the way to an application may remove one.
const maxDecodings = 4

var (
	errDotDot     = errors.New(`the path holds a ".." segment, which servers read in different ways`)
	errParameters = errors.New(`the path holds an encoded slash after a ";", which servers read in different ways`)
	errEncoding   = errors.New("the path is percent-encoded too many times over")
)

// A segment is a part of a path in its loosest reading: decoded, in lower case, and without ";parameters".
type segment struct {
	text   string // "" for one that some servers skip, such as "." or "%20"
	joined bool   // only an encoded slash or a backslash divides it from the one before
}

// appendSegments reads a path that is still percent-encoded.
func appendSegments(path []segment, escaped string) ([]segment, error) {
	for sent := range strings.SplitSeq(escaped, "/") {
		if sent == "" {
			continue
		}
		sent, parameters, _ := strings.Cut(sent, ";")
		name, nameErr := decode(sent)
		parameters, parametersErr := decode(parameters)
		if nameErr != nil || parametersErr != nil {
			return nil, errEncoding
		}
		if strings.Contains(parameters, "/") {
			return nil, errParameters
		}
		joined := false
		for text := range strings.SplitSeq(name, "/") {
			text, _, _ = strings.Cut(text, ";")
			switch text = strings.TrimFunc(text, isBlank); text {
			case "..":
				return nil, errDotDot
			case ".":
				text = ""
			}
			path = append(path, segment{fold(text), joined})
			joined = true
		}
	}
	return path, nil
}

func fold(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		text = strings.ToUpper(text) // which folds ſ and ı too
	}
	return strings.ToLower(text)
}

func isBlank(r rune) bool { return r <= ' ' }

// decode removes every layer of percent-encoding, and reads backslashes as slashes.
func decode(text string) (string, error) {
	for range maxDecodings + 1 {
		next := decodeOnce(text)
		if len(next) == len(text) {
			return strings.ReplaceAll(text, `\`, "/"), nil
		}
		text = next
	}
	return "", errEncoding
}

// decodeOnce keeps a malformed escape and goes on, where url.PathUnescape would give up on the rest.
func decodeOnce(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

// canonicalHost drops letter case, the port, an IPv6 address's brackets and trailing dots.
func canonicalHost(host string) string {
	if literal, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(literal, "]")
	} else {
		host, _, _ = strings.Cut(host, ":")
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}
