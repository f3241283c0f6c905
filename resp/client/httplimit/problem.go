package httplimit

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

const problemType = "application/problem+json"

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
func (p Problem) Write(w http.ResponseWriter) { new(Refusal).write(w, p) }

// Answer is Write, but gives a gRPC call a gRPC status.
func (p Problem) Answer(w http.ResponseWriter, r *http.Request) {
	if !IsGRPC(r) {
		p.Write(w)
		return
	}
	p.SetGRPCStatus(w.Header(), r)
	w.WriteHeader(http.StatusOK)
}

// A Refusal changes the response to a request that is over its limit. In its body and its headers' values,
// {retry_after} stands for the seconds to wait, or -1 if waiting will not help. A nil *Refusal changes nothing.
type Refusal struct {
	ContentType string
	Body        string // without one and a ContentType, it is the usual problem
	Status      int    // 429 by default
	Header      http.Header
}

// Render adds the refusal's headers to h, which has the verdict's, and returns the rest of the response.
func (f *Refusal) Render(h http.Header, problem Problem) (status int, body []byte) {
	if f == nil {
		f = &Refusal{}
	}
	if f.Header.Get("Cache-Control") == "" {
		h.Set("Cache-Control", "no-store")
	}
	for name, values := range f.Header {
		for _, value := range values {
			h.Add(name, withWait(value, h))
		}
	}
	problem.Status = cmp.Or(f.Status, problem.Status)
	h.Set("Content-Type", cmp.Or(f.ContentType, problemType))
	if f.ContentType != "" || f.Body != "" {
		return problem.Status, []byte(f.Text(h))
	}
	body, _ = json.Marshal(problem) // it has only strings and numbers
	return problem.Status, append(body, '\n')
}

// Text is Body for a response with these headers.
func (f *Refusal) Text(h http.Header) string { return withWait(f.Body, h) }

func withWait(text string, h http.Header) string {
	return strings.ReplaceAll(text, "{retry_after}", cmp.Or(h.Get(retryHeader), "-1"))
}

// Write sends the refusal as the whole response, once the verdict's headers are set.
func (f *Refusal) Write(w http.ResponseWriter) {
	f.write(w, NewProblem(http.StatusTooManyRequests, "The rate limit is reached."))
}

func (f *Refusal) write(w http.ResponseWriter, problem Problem) {
	status, body := f.Render(w.Header(), problem)
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the client has gone
}
