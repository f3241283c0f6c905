package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"unicode"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
)

var (
	geminiModel = regexp.MustCompile(`/(?:models/|(tunedmodels/))([^:]+):\w+$`)
	azureModel  = regexp.MustCompile(`/deployments/([^/]+)/`)
	parameters  = regexp.MustCompile(`;[^/]*`)
)

// An endpoint is what a path says of its requests.
type endpoint struct {
	model         string
	input, output bool // it is known to take such tokens
	streams       bool // whatever the body says
	usageIfAsked  bool // in a stream
}

// endpointOf takes every spelling of a path that some server might.
func endpointOf(urlPath string) (e endpoint) {
	p := path.Clean(parameters.ReplaceAllString(strings.ReplaceAll(strings.ToLower(urlPath), `\`, "/"), ""))
	if m := geminiModel.FindStringSubmatch(p); m != nil {
		e.model = m[1] + m[2]
	} else if m := azureModel.FindStringSubmatch(p); m != nil {
		e.model = m[1]
	}
	switch last, _, _ := strings.Cut(p[strings.LastIndexAny(p, "/:")+1:], "."); last {
	case "completions":
		e.input, e.output, e.usageIfAsked = true, true, true
	case "responses", "generatecontent":
		e.input, e.output = true, true
	case "streamgeneratecontent":
		e.input, e.output, e.streams = true, true, true
	case "messages":
		e.input = !strings.Contains(p, "/threads/") // OpenAI's only store one
		e.output = e.input
	case "embeddings":
		e.input = true
	}
	return e
}

// Open reads as much of r as decides its price. maxOutput is the output to reserve if r sets no ceiling.
// The caller must close the Call.
func (m *Meter) Open(r *http.Request, maxOutput int64) (*Call, *Error) {
	c := &Call{meter: m, endpoint: endpointOf(r.URL.Path), metered: r.ContentLength != 0}
	if strings.Contains(strings.ToLower(strings.Join(r.Header["Upgrade"], ",")), "websocket") {
		return nil, invalid("A WebSocket's tokens cannot be counted, so this path takes none.")
	}
	if !c.metered {
		return c, c.setModel()
	}
	c.Reserved.Input = 1 // a call that reserves nothing would pass a budget that is spent
	if !c.endpoint.input && !strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "/json") {
		return c, c.setModel() // an upload, which is streamed
	}
	c.body = &heldBody{claim: m.requests.Claim()}
	if err := c.read(r); err != nil {
		c.Close()
		return nil, err
	}
	if c.endpoint.input {
		c.Reserved.Input = max(tokensIn(c.request.textBytes), 1)
	}
	if c.endpoint.output {
		c.Reserved.Output = min(cmp.Or(c.request.ceiling, maxOutput)*max(c.request.choices, 1), maxTokens)
	}
	return c, nil
}

func (c *Call) read(r *http.Request) *Error {
	if !isIdentity(r.Header) {
		return &Error{http.StatusUnsupportedMediaType, "Send the request's body without a Content-Encoding."}
	}
	text, err := c.body.claim.ReadAll(r.Body, r.ContentLength)
	switch {
	case errors.Is(err, room.ErrTooLarge):
		return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("A request's body has at most %d bytes.", c.body.claim.MaxBytes())}
	case errors.Is(err, room.ErrFull):
		return &Error{http.StatusServiceUnavailable, "The gateway holds too many large requests. Try again."}
	case err != nil:
		return invalid("The request's body is malformed.")
	}
	var refused *Error
	if c.request, refused = parseRequest(text); refused != nil {
		return refused
	}
	c.body.pieces = [][]byte{text}
	if c.hidesUsage = c.endpoint.usageIfAsked && c.request.stream && !c.request.wantsUsage; c.hidesUsage {
		c.body.pieces = c.request.askingForUsage(text)
	}
	return c.setModel()
}

// setModel gives the model one spelling, as some servers take any.
func (c *Call) setModel() *Error {
	inPath := strings.TrimSpace(c.endpoint.model)
	inBody := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(c.request.model)), "models/")
	c.Model = cmp.Or(inPath, inBody)
	switch {
	case len(c.Model) > maxModelBytes || strings.ContainsFunc(c.Model, unicode.IsControl):
		return invalid("A model's name has at most %d bytes, and no control character.", maxModelBytes)
	case inBody != "" && inBody != c.Model:
		return invalid("The request's path names one model, and its body another.")
	}
	return nil
}

func encodingOf(h http.Header) string {
	return strings.ToLower(strings.Join(h["Content-Encoding"], ","))
}

func isIdentity(h http.Header) bool { return encodingOf(h) == "" || encodingOf(h) == "identity" }
