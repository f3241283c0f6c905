package api

import (
	"net/http"
	"slices"
	"testing"
)

func TestResultsAreTheSameWhereverRepliesAreCut(t *testing.T) {
	const replies = "+OK\r\n$10\r\né😀\"\r\n\xff\r\n*4\r\n+OK\r\n*0\r\n$-1\r\n*2\r\n:-7\r\n-ERR in\r\n-ERR \"x\"\r\n$0\r\n\r\n*-1\r\n"
	const rest = `,[],null,[-7,{"error":"ERR in"}]]},{"error":"ERR \"x\""},{"result":""},{"result":null}]`
	for encoding, want := range map[string]string{
		"":       `[{"result":"OK"},{"result":"é😀\"\r\n` + "\ufffd" + `"},{"result":["OK"` + rest,
		"base64": `[{"result":"OK"},{"result":"w6nwn5iAIg0K/w=="},{"result":["T0s="` + rest,
	} {
		for size := 1; size <= len(replies); size++ {
			x := &exchange{visit: visit{r: &http.Request{Header: http.Header{"Upstash-Encoding": {encoding}}}}}
			r := newResults(x, pipeline, 6)
			for piece := range slices.Chunk([]byte(replies), size) {
				_, _ = r.Write(piece)
			}
			if err := r.finish(); err != nil || string(x.out) != want {
				t.Fatalf("in pieces of %d: got %s and error %v, want %s", size, x.out, err, want)
			}
		}
	}
}
