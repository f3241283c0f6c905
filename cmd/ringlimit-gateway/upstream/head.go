package upstream

import (
	"cmp"
	"net/http"
	"strconv"
)

// appendHead writes r's request line and headers. Request.Write would sort them, and check again what the caller
// must ensure: that the method, target and host hold no space, and no name or value a line break.
func appendHead(out []byte, r *http.Request) []byte {
	out = append(append(out, r.Method...), ' ')
	out = append(out, r.URL.RequestURI()...)
	out = append(out, " HTTP/1.1\r\n"...)
	out = appendField(out, "Host", cmp.Or(r.Host, r.URL.Host))
	if r.ContentLength > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		out = appendField(out, "Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	for name, values := range r.Header {
		switch name {
		case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
			continue
		}
		for _, value := range values {
			if value != "" || name != "User-Agent" { // an empty one means none
				out = appendField(out, name, value)
			}
		}
	}
	return append(out, "\r\n"...)
}

func appendField(out []byte, name, value string) []byte {
	out = append(append(out, name...), ": "...)
	return append(append(out, value...), "\r\n"...)
}
