package routes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A HeldBody is a request's body that has been read whole. A route that ReadsBody needs one, if there is a body.
type HeldBody interface{ Held() []byte }

var (
	errNotOneObject = errors.New("the body must be one JSON object")
	errNotJSON      = errors.New("the body must have the Content-Type application/json, in UTF-8 and with no Content-Encoding")
)

func (d *draft) fromJSON(key string) (source, error) {
	path := strings.Split(key, ".")
	switch {
	case slices.Contains(path, ""):
		return nil, fmt.Errorf("json %.60q must be names with dots between them, such as params.name", key)
	case d.defaults.ForwardAuth || d.defaults.Envoy:
		return nil, errors.New("an attribute from json needs the body, which another proxy never shows the gateway; " +
			"serve this route from a gateway without --auth-listen and --envoy-listen")
	}
	d.ReadsBody = true
	return func(r *http.Request, _ *httplimit.Caller) (string, error) {
		body, ok := r.Body.(HeldBody)
		switch {
		case !ok || len(body.Held()) == 0:
			return "", nil
		case !saysJSON(r.Header):
			return "", errNotJSON
		}
		return findInBody(body.Held(), path)
	}, nil
}

// saysJSON reports whether an application reads the body as the gateway does. Good JSON can hide another value from
// the gateway for one that reads it as a form, as in {"a":"&name=b&"}, or in another charset.
func saysJSON(h http.Header) bool {
	kind, parameters, err := mime.ParseMediaType(strings.Join(h["Content-Type"], ","))
	return err == nil && (kind == "application/json" || strings.HasSuffix(kind, "+json")) &&
		strings.EqualFold(cmp.Or(parameters["charset"], "utf-8"), "utf-8") && h["Content-Encoding"] == nil
}

// findInBody refuses a list, such as a batch of JSON-RPC, in which each item could have a value.
func findInBody(body []byte, path []string) (string, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body)) // which refuses a name that is repeated
	if decoder.PeekKind() != '{' {
		return "", errNotOneObject
	}
	value, err := findMember(decoder, path)
	if err != nil {
		return "", err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return "", errNotOneObject
	}
	return value, nil
}

// findMember reads the next value, and returns what lies at a path inside it.
func findMember(decoder *jsontext.Decoder, path []string) (value string, err error) {
	if len(path) == 0 {
		return readScalar(decoder)
	}
	if decoder.PeekKind() != '{' {
		return "", decoder.SkipValue()
	}
	_, err = decoder.ReadToken()
	for err == nil {
		var next jsontext.Token
		if next, err = decoder.ReadToken(); err != nil || next.Kind() == '}' {
			break
		}
		switch name := next.String(); {
		case name == path[0]:
			value, err = findMember(decoder, path[1:])
		case strings.EqualFold(name, path[0]):
			err = errSpelling(name)
		default:
			err = decoder.SkipValue()
		}
	}
	return value, err
}

func readScalar(decoder *jsontext.Decoder) (string, error) {
	next, err := decoder.ReadToken()
	switch kind := next.Kind(); {
	case err != nil || kind == 'n':
		return "", err
	case kind == '{' || kind == '[':
		return "", errors.New("it must be a string, a number, true or false")
	}
	return next.String(), nil
}
