package frame

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/redcon"
)

var testLimits = Limits{Words: 8, Bytes: 100}

// parse feeds input in pieces, and describes the commands and how they ended.
func parse(t *testing.T, input string, pieceBytes ...int) string {
	p, in, described := Parser{Limits: testLimits}, []byte{}, ""
	for i := 0; len(input) > 0; i++ {
		n := min(pieceBytes[min(i, len(pieceBytes)-1)], len(input))
		in, input = append(in, input[:n]...), input[n:]
		for {
			words, size, err := p.Next(in, nil)
			if err != nil {
				return described + err.Error()
			}
			if size == 0 {
				break
			}
			if len(words) > 0 {
				described += fmt.Sprintf("%q", words)
				if _, theirs, _, _, err := redcon.ReadNextCommand(in[:size], nil); fmt.Sprintf("%q", theirs) != fmt.Sprintf("%q", words) {
					t.Fatalf("redcon reads %q as %q, %v", in[:size], theirs, err)
				}
			}
			in = in[size:]
		}
	}
	return described
}

var cases = map[string]string{
	"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n*1\r\n$0\r\n\r\n": `["ECHO" "a\r\nb"][""]`,
	"PING\r\n\r\n  \nECHO \"a b\" c\n":                     `["PING"]["ECHO" "a b" "c"]`,
	"*0\r\n*-1\r\nPING\n":                                  `["PING"]`,
	"*1\r\n$4\r\nPIN":                                      ``,
	"PING\r\n*1\r\n$9223372036854775807\r\n":               `["PING"]invalid bulk length`,
	"*1\r\n$-2\r\n":                                        `invalid bulk length`,
	"*1\r\n$-1\r\n":                                        `invalid bulk length`,
	"*1\r\n$+4\r\nPING\r\n":                                `invalid bulk length`,
	"*1\r\n$\r\n":                                          `invalid bulk length`,
	"*1\r\n$4\nPING\n":                                     `invalid bulk length`,
	"*1\r\n$100\r\n":                                       `invalid bulk length: a command can have at most 100 bytes`,
	"*1\r\n$4\r\nPINGxx":                                   `a bulk string does not end with CRLF`,
	"*1\r\n:4\r\n":                                         `expected '$', got ':'`,
	"*9223372036854775807\r\n":                             `invalid multibulk length`,
	"*abc":                                                 `invalid multibulk length`,
	"*-2\r\n":                                              `invalid multibulk length`,
	"*9\r\n":                                               `invalid multibulk length: a command can have at most 8 arguments`,
	"$9223372036854775807 x":                               `expected '*', got '$'`,
	"ECHO \"a\r\n":                                         `unbalanced quotes in request`,
	strings.Repeat("a ", MaxInlineBytes):                   errInline.Error(),
	"GET / HTTP/1.1\r\n\r\nFLUSHALL\r\n":                   ErrHTTP.Error(),
	"POST /a b HTTP/1.1\r\n":                               ErrHTTP.Error(),
}

func TestEverySplitGivesTheSameCommands(t *testing.T) {
	for input, want := range cases {
		for first := 1; first <= min(len(input), 80); first++ {
			for _, rest := range []int{1, len(input)} {
				if got := parse(t, input, first, rest); got != want {
					t.Fatalf("%q in pieces of %d, then %d: got %s, want %s", input, first, rest, got, want)
				}
			}
		}
	}
}

func FuzzParser(f *testing.F) {
	for input := range cases {
		f.Add(input, uint8(3))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		if whole, split := parse(t, input, len(input)), parse(t, input, 1+int(piece%16)); whole != split {
			t.Errorf("whole: %s\nsplit: %s", whole, split)
		}
	})
}
