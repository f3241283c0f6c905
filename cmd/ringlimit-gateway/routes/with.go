package routes

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
	"github.com/ringlimit/ringlimit/resp/client/httplimit/token"
)

// A source finds an attribute's value in a request, or "" if there is none. Wherever an application might read
// another value than the gateway, it fails, so that no request is counted as one thing and served as another.
type source func(*http.Request, *httplimit.Caller) (string, error)

var errTwoValues = errors.New("it has more than one value")

// sourceKinds make a source from the key that follows their name.
var sourceKinds = map[string]func(d *draft, key string) (source, error){
	"header": (*draft).fromHeader, "claim": (*draft).fromClaim, "path": (*draft).fromPath,
	"query": (*draft).fromQuery, "json": (*draft).fromJSON,
}

// ownSources says where the attributes come from that a route cannot give.
var ownSources = map[string]string{
	attr.User: "--user-header, --api-key-header or a token", attr.Service: "the route's service",
	attr.Account: "--account-header, --jwt-account-claim or a profile", attr.Group: "--group-header, --jwt-group-claim or a stored group",
	attr.Address: "the connection or a trusted proxy", attr.Subnet: "the address",
}

type attribute struct {
	name string
	find source
}

type attributes []attribute

func (d *draft) readAttributes(field string, spec yamlfile.Node) error {
	given, err := spec.Fields(field)
	if err != nil {
		return err
	}
	if len(given) >= attr.MaxWith { // one is left for an api's model
		return spec.Errorf("with takes at most %d attributes", attr.MaxWith-1)
	}
	var all attributes
	for _, name := range slices.Sorted(maps.Keys(given)) {
		find, err := d.readSource(name, given[name])
		if err != nil {
			return err
		}
		all = append(all, attribute{name, find})
	}
	d.Describe = all.describe
	return nil
}

func (d *draft) readSource(name string, spec yamlfile.Node) (source, error) {
	if _, err := attr.ParseName(name); err != nil {
		return nil, spec.Errorf("%v", err)
	}
	if from, own := ownSources[name]; own {
		return nil, spec.Errorf("a route cannot give the %s, which comes from %s", name, from)
	}
	kinds := slices.Sorted(maps.Keys(sourceKinds))
	given, err := spec.Fields("the attribute "+name, kinds...)
	if err != nil {
		return nil, err
	}
	if len(given) != 1 {
		return nil, spec.Errorf("the attribute %s needs exactly one of %s", name, strings.Join(kinds, ", "))
	}
	kind := slices.Collect(maps.Keys(given))[0]
	key, err := given[kind].Text(kind)
	if err != nil {
		return nil, err
	}
	if given[kind].Blank() || key == "" {
		return nil, spec.Errorf("the %s of the attribute %s is empty", kind, name)
	}
	find, err := sourceKinds[kind](d, key)
	if err != nil {
		return nil, spec.Errorf("%v", err)
	}
	return func(r *http.Request, caller *httplimit.Caller) (string, error) {
		value, err := find(r, caller)
		if err != nil {
			return "", fmt.Errorf("%w: the request's %s %s: %w", client.ErrInvalid, kind, key, err)
		}
		return value, nil
	}, nil
}

func (all attributes) describe(r *http.Request, caller *httplimit.Caller) ([]client.Option, error) {
	options := make([]client.Option, 0, len(all))
	for _, a := range all {
		value, err := a.find(r, caller)
		if err != nil {
			return nil, err
		}
		if value != "" {
			options = append(options, client.With(a.name, value))
		}
	}
	return options, nil
}

// sole returns the one value under a key. It refuses any other key that some applications take for it.
func sole(values map[string][]string, key string, isAlike func(other string) bool) (string, error) {
	for other := range values {
		if other != key && isAlike(other) {
			return "", errSpelling(other)
		}
	}
	return only(values[key])
}

func errSpelling(other string) error { return fmt.Errorf("%.60q is another spelling of it", other) }

func only(values []string) (string, error) {
	if len(values) > 1 {
		return "", errTwoValues
	}
	return strings.Join(values, ""), nil
}

func (d *draft) fromHeader(name string) (source, error) {
	name = http.CanonicalHeaderKey(name)
	switch {
	case !headerForm.MatchString(name) || name == "Host":
		return nil, fmt.Errorf("%.40q must be the name of a header other than Host, such as X-Project", name)
	case d.defaults.Envoy:
		return nil, errors.New("an attribute from a header cannot work with --envoy-listen, as Envoy does not send it")
	}
	dashed := strings.ReplaceAll(name, "_", "-") // CGI and its kin tell neither from the other
	isAlike := func(other string) bool { return strings.EqualFold(strings.ReplaceAll(other, "_", "-"), dashed) }
	return func(r *http.Request, _ *httplimit.Caller) (string, error) {
		value, err := sole(r.Header, name, isAlike)
		if err == nil && httpguts.HeaderValuesContainsToken(r.Header["Connection"], name) {
			return "", errors.New("the Connection header names it, so it would not reach the application")
		}
		return strings.TrimSpace(value), err
	}, nil
}

func (d *draft) fromClaim(name string) (source, error) {
	if !d.defaults.Tokens {
		return nil, errors.New("an attribute from a claim needs --jwt-keys")
	}
	return func(_ *http.Request, caller *httplimit.Caller) (string, error) {
		return only(token.Claim(caller, name))
	}, nil
}

func (d *draft) fromQuery(name string) (source, error) {
	isAlike := func(other string) bool {
		other, _, _ = strings.Cut(other, "[") // as in k[]=
		return strings.EqualFold(other, name)
	}
	return func(r *http.Request, _ *httplimit.Caller) (string, error) {
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return "", err
		}
		return sole(values, name, isAlike)
	}, nil
}

// fromPath gives a segment as routes match it, so that its other spellings reach the same count.
func (d *draft) fromPath(name string) (source, error) {
	at := slices.Index(d.placeholders, name)
	if at < 0 || slices.Contains(d.placeholders[at+1:], name) {
		return nil, fmt.Errorf("the route's path must have {%.40s}, and only once", name)
	}
	prefix := d.path[:at+1]
	return func(r *http.Request, _ *httplimit.Caller) (string, error) {
		path, err := appendSegments(nil, r.URL.EscapedPath())
		if err != nil || !prefix.matches(path) { // Envoy can name a route by its service alone
			return "", err
		}
		for i, s := range path[:min(at+2, len(path))] {
			if s.joined || s.text == "" && i <= at {
				return "", errors.New("an encoded slash or a blank segment gives it more than one reading")
			}
		}
		return path[at].text, nil
	}, nil
}
