package model

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
)

// An API is a vendor's form of errors. The zero API is none.
type API string

// These are the APIs.
const (
	OpenAI    API = "openai"
	Anthropic API = "anthropic"
	Gemini    API = "gemini"
)

// ParseAPI reads an API's name.
func ParseAPI(name string) (API, error) {
	if api := API(name); api == OpenAI || api == Anthropic || api == Gemini {
		return api, nil
	}
	return "", fmt.Errorf("api is openai, anthropic or gemini, so it cannot be %.20q", name)
}

// An Error is why a request is not forwarded, in words for its sender.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func invalid(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// errorNames are what each vendor calls a status.
func errorNames(status int) (openAI, anthropic, gemini string) {
	switch {
	case status == http.StatusTooManyRequests:
		return "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"
	case status == http.StatusRequestEntityTooLarge:
		return "invalid_request_error", "request_too_large", "INVALID_ARGUMENT"
	case status == http.StatusGatewayTimeout:
		return "server_error", "timeout_error", "DEADLINE_EXCEEDED"
	case status >= http.StatusInternalServerError:
		return "server_error", "api_error", "UNAVAILABLE"
	}
	return "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT"
}

// ErrorBody is e as the API's own JSON. h has the response's headers, which say whether and when to retry.
func (api API) ErrorBody(e Error, h http.Header) []byte {
	type object = map[string]any
	openAI, anthropic, gemini := errorNames(e.Status)
	retries := h.Get("X-Should-Retry") != "false"
	var body object
	switch api {
	case Anthropic:
		body = object{"type": "error", "error": object{"type": anthropic, "message": e.Message}}
	case Gemini:
		details := []object{}
		if seconds, err := strconv.Atoi(h.Get("Retry-After")); err == nil {
			details = append(details, object{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": fmt.Sprint(seconds, "s")})
		}
		body = object{"error": object{"code": e.Status, "message": e.Message, "status": gemini, "details": details}}
	default:
		if e.Status == http.StatusTooManyRequests && !retries {
			openAI = "insufficient_quota"
		}
		body = object{"error": object{"message": e.Message, "type": openAI, "param": nil, "code": openAI}}
	}
	text, _ := json.Marshal(body) // it has only strings and numbers
	return append(text, '\n')
}
