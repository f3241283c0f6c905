package routes

import (
	"errors"
	"strconv"
	"strings"
)

// maxDecodings bounds the layers of percent-encoding: each proxy on the way to an application may remove one.
const maxDecodings = 4

var (
	errDotDot     = errors.New(`the path holds a ".." segment, which servers read in different ways`)
	errParameters = errors.New(`the path holds an encoded slash after a ";", which servers read in different ways`)
	errEncoding   = errors.New("the path is percent-encoded too many times over")
)

// canonicalPath gives the loosest reading of a path: decoded, in lower case, with backslashes as slashes, and without
// empty segments, "." segments or ";parameters". The root is "".
func canonicalPath(escaped string) (string, error) {
	var path strings.Builder
	path.Grow(len(escaped))
	for sent := range strings.SplitSeq(escaped, "/") {
		sent, parameters, _ := strings.Cut(sent, ";")
		name, nameErr := decode(sent)
		parameters, parametersErr := decode(parameters)
		if nameErr != nil || parametersErr != nil {
			return "", errEncoding
		}
		if strings.Contains(parameters, "/") {
			return "", errParameters
		}
		for segment := range strings.SplitSeq(name, "/") {
			segment, _, _ = strings.Cut(segment, ";")
			switch segment = strings.TrimFunc(segment, isBlank); segment {
			case "..":
				return "", errDotDot
			case "", ".":
			default:
				path.WriteByte('/')
				path.WriteString(strings.ToLower(strings.ToUpper(segment))) // upper case first, which folds ſ and ı too
			}
		}
	}
	return path.String(), nil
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
