package api

import (
	"encoding/json"
	"testing"

	"github.com/ringlimit/ringlimit/resp"
	"github.com/ringlimit/ringlimit/resp/frame"
)

// A body that is accepted is JSON, and becomes just the commands that were counted, none of them about a connection.
func FuzzReadCommands(f *testing.F) {
	for _, seed := range []string{`[["SET","k",1e3],["GET","\ud800\r\n",true]]`, `[[]]`, `[["\u0061uth","x"]]`, `[["a"]`, `[]x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		x := &exchange{body: body}
		count, err := x.readCommands(pipeline)
		if err != nil {
			return
		}
		parser := frame.Parser{Limits: resp.CommandLimits}
		for in := x.wire; len(in) > 0; count-- {
			words, size, err := parser.Next(in, nil)
			if err != nil || len(words) == 0 || resp.IsAboutConnection(words[0]) {
				t.Fatalf("got %q and error %v", words, err)
			}
			in = in[size:]
		}
		if count != 0 || !json.Valid(body) {
			t.Errorf("%q became %q", body, x.wire)
		}
	})
}
