package tally

import (
	"strconv"
	"strings"
	"unicode"
)

// A Name is a user or a service: any bytes. In JSON, logs and labels it takes a printable form that loses nothing.
type Name string

// String returns the name as it is, or quoted as in Go if it starts with a quote, or has anything that cannot be seen.
// Inside a name, the wide space and joiners that some scripts need count as seen.
func (n Name) String() string {
	const gaps = "\u3000\u200c\u200d"
	odd := func(r rune) bool {
		return r == unicode.ReplacementChar || !unicode.IsPrint(r) && !strings.ContainsRune(gaps, r)
	}
	if strings.HasPrefix(string(n), `"`) || strings.Trim(string(n), gaps) != string(n) || strings.ContainsFunc(string(n), odd) {
		return strconv.Quote(string(n))
	}
	return string(n)
}

// ParseName is the inverse of String. Text that String cannot have made stands for itself.
func ParseName(text string) Name {
	if name, err := strconv.Unquote(text); err == nil && text[0] == '"' && Name(name).String() == text {
		return Name(name)
	}
	return Name(text)
}

// MarshalText implements encoding.TextMarshaler.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	*n = ParseName(string(text))
	return nil
}
