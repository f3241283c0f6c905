package httplimit

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"slices"
	"testing"
)

func frame(flags byte, content string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(content))), content...)
}

// A message cannot pose as the trailer, however the body is cut.
func FuzzGRPCWebStatus(f *testing.F) {
	for size := range uint8(9) {
		f.Add(string(frame(trailerFlag, "grpc-status: 0\r\n")), size)
	}
	f.Add("", uint8(200))
	f.Fuzz(func(t *testing.T, message string, size uint8) {
		data, trailer := frame(0, message), frame(trailerFlag, "grpc-message: no\r\nGrpc-Status: 16\r\n")
		text := base64.StdEncoding.AppendEncode(base64.StdEncoding.AppendEncode(nil, data), trailer)
		for kind, body := range map[string][]byte{"application/grpc-web+proto": slices.Concat(data, trailer), "application/grpc-web-text": text} {
			g := newGRPCResponse(http.Header{"Content-Type": {kind}})
			for piece := range slices.Chunk(body, int(size)+1) {
				if status, ok := g.status(nil); ok && status != http.StatusUnauthorized {
					t.Fatalf("%s: got %d before the end", kind, status)
				}
				g.scan(piece)
			}
			if status, _ := g.status(nil); status != http.StatusUnauthorized {
				t.Errorf("%s: got %d", kind, status)
			}
		}
	})
}
