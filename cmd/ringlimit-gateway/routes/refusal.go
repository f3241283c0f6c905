package routes

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const (
	maxRefusalBytes       = 64 << 10
	maxRefusalHeaderBytes = 2 << 10 // nginx has 4 KiB for all of a response's headers
)

var framingHeaders = []string{"Connection", "Content-Length", "Content-Type", "Keep-Alive", "Trailer", "Transfer-Encoding", "Upgrade"}

func (d *draft) readRefusal(name string, value yamlfile.Node) error {
	given, err := value.Fields(name, "status", "headers", "content_type", "body")
	if err != nil {
		return err
	}
	d.Refusal = &httplimit.Refusal{Header: http.Header{}}
	if status := given["status"]; !status.Blank() {
		if err := one((*draft).setRefusalStatus)(d, "status", status); err != nil {
			return err
		}
	}
	if headers := given["headers"]; !headers.Blank() {
		if err := d.readRefusalHeaders(headers); err != nil {
			return err
		}
	}
	if given["content_type"].Blank() && given["body"].Blank() {
		return nil
	}
	return d.readRefusalBody(value, given["content_type"], given["body"])
}

// setRefusalStatus takes no status that tells another proxy to let the request through, or that has no body.
func (d *draft) setRefusalStatus(text string) error {
	status, _ := strconv.Atoi(text)
	switch {
	case status < http.StatusMultipleChoices || status > 599 || status == http.StatusNotModified:
		return fmt.Errorf("a refusal's status is from 300 to 599 and not 304, so it cannot be %.20q", text)
	case d.defaults.Envoy && status != http.StatusTooManyRequests:
		return errors.New("a refusal's status cannot work with --envoy-listen; set rate_limited_status in Envoy's filter")
	}
	d.Refusal.Status = status
	return nil
}

func (d *draft) readRefusalHeaders(headers yamlfile.Node) error {
	if !headers.IsMapping() {
		return headers.Errorf(`headers must be "name: value" pairs`)
	}
	size := 0
	return headers.EachPair("headers", func(key, value yamlfile.Node) error {
		name, nameErr := key.Text("a header's name")
		text, textErr := value.Text(name)
		size += len(name) + len(text)
		switch err := cmp.Or(nameErr, textErr); {
		case err != nil:
			return err
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(text) || !utf8.ValidString(text) || value.Blank():
			return key.Errorf("the header %.40q needs a name without spaces, and a value of one line", name)
		case httplimit.IsOwnHeader(name) || slices.Contains(framingHeaders, http.CanonicalHeaderKey(name)):
			return key.Errorf("the gateway sets the header %s itself", name)
		case size > maxRefusalHeaderBytes:
			return key.Errorf("a refusal's headers have at most %d KiB", maxRefusalHeaderBytes>>10)
		}
		d.Refusal.Header.Add(name, text)
		return nil
	})
}

func (d *draft) readRefusalBody(refusal, typeNode, bodyNode yamlfile.Node) error {
	contentType, typeErr := typeNode.Text("content_type")
	body, bodyErr := bodyNode.Text("body")
	if err := cmp.Or(typeErr, bodyErr); err != nil {
		return err
	}
	kind, _, err := mime.ParseMediaType(contentType)
	if err != nil || !strings.Contains(kind, "/") || bodyNode.Blank() {
		return refusal.Errorf("a refusal needs a body, and a content_type such as application/json, or neither")
	}
	if len(body) > maxRefusalBytes {
		return refusal.Errorf("a refusal's body has at most %d KiB", maxRefusalBytes>>10)
	}
	d.Refusal.ContentType, d.Refusal.Body = contentType, body
	return nil
}
