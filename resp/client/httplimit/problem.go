package httplimit

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// A Problem is an application/problem+json body (RFC 9457).
type Problem struct {
	Type     string   `json:"type,omitempty"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Policies []string `json:"violated-policies,omitempty"`
}

// NewProblem describes a status that needs no type of its own.
func NewProblem(status int, detail string) Problem {
	return Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

// Write sends the problem as the whole response.
func (p Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // it fails only if the client has gone
}

// Answer is Write, but gives a gRPC call a gRPC status.
func (p Problem) Answer(w http.ResponseWriter, r *http.Request) {
	if !IsGRPC(r) {
		p.Write(w)
		return
	}
	p.SetGRPCStatus(w.Header(), r)
	w.WriteHeader(http.StatusOK)
}

// IsGRPC reports whether r is a gRPC or gRPC-Web call.
func IsGRPC(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// grpcCodes has gRPC's code for each status of a Problem.
var grpcCodes = map[int]int{
	http.StatusBadRequest:         3,  // INVALID_ARGUMENT
	http.StatusNotFound:           12, // UNIMPLEMENTED
	http.StatusRequestTimeout:     4,  // DEADLINE_EXCEEDED
	http.StatusTooManyRequests:    8,  // RESOURCE_EXHAUSTED
	http.StatusBadGateway:         14, // UNAVAILABLE
	http.StatusServiceUnavailable: 14,
	http.StatusGatewayTimeout:     4,
}

// SetGRPCStatus sets the headers of a response to the gRPC call r that ends with them.
func (p Problem) SetGRPCStatus(h http.Header, r *http.Request) {
	code, known := grpcCodes[p.Status]
	if !known {
		code = 2 // UNKNOWN
	}
	h.Set("Content-Type", r.Header.Get("Content-Type"))
	h.Set("Grpc-Status", strconv.Itoa(code))
	h.Set("Grpc-Message", url.PathEscape(p.Detail))
	if wait := h.Get("Retry-After"); wait != "" {
		h.Set("Grpc-Retry-Pushback-Ms", wait+"000")
	}
}

// A Refusal replaces the body of a 429.
type Refusal struct {
	ContentType string
	Body        string // in which {retry_after} stands for the seconds to wait, or 0 if waiting will not help
}

// Text is the body for a response with these headers.
func (f *Refusal) Text(h http.Header) string {
	wait := h.Get("Retry-After")
	if wait == "" {
		wait = "0"
	}
	return strings.ReplaceAll(f.Body, "{retry_after}", wait)
}

// Write sends the refusal as the whole response, once the verdict's headers are set.
func (f *Refusal) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", f.ContentType)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusTooManyRequests)
	_, _ = w.Write([]byte(f.Text(w.Header()))) // it fails only if the client has gone
}
