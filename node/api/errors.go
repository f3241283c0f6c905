package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A tooLarge is the bound that a request has passed, in bytes.
type tooLarge int

func (t tooLarge) Error() string {
	return fmt.Sprintf("ERR this request can have at most %d bytes", int(t))
}

// statusOf goes by an error's text, since that is all that comes back from the node that ran a call.
func statusOf(err error) int {
	if _, ok := errors.AsType[tooLarge](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch code, rest, _ := strings.Cut(err.Error(), " "); {
	case code == "NOPERM":
		return http.StatusForbidden
	case code == "INCOMPLETE":
		return http.StatusConflict
	case code == "OOM", code == "LOADING", strings.HasPrefix(rest, "unavailable"):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// Refuse answers a request with an error, in the form that both fronts have.
func Refuse(w http.ResponseWriter, status int, problem string) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write(appendError(nil, problem)) // it fails only if the client has gone
}

func appendError(out []byte, problem string) []byte {
	return append(appendString(append(out, `{"error":`...), problem), '}')
}

// appendString writes U+FFFD for bytes that are not UTF-8.
func appendString[T string | []byte](out []byte, text T) []byte {
	out, _ = jsontext.AppendQuote(out, text)
	return out
}
