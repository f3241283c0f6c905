package routes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Defaults fill in what a route leaves out, and make the route of a request that matches none.
type Defaults struct {
	Upstreams     []string
	OnFailure     client.Policy
	NeedUpstreams bool // the gateway is a proxy, so each route must lead somewhere
	Pools         *upstream.Pools
}

type file struct {
	Version string   `yaml:"version"`
	Routes  []*route `yaml:"routes"`
}

type route struct {
	Host      string         `yaml:"host"`
	Methods   list           `yaml:"methods"`
	Path      string         `yaml:"path"`
	Service   string         `yaml:"service"`
	Cost      *string        `yaml:"cost"`
	Limits    list           `yaml:"limits"`
	OnFailure *client.Policy `yaml:"on_failure"`
	Upstreams list           `yaml:"upstreams"`
}

// A list may be written as its only item.
type list []string

func (l *list) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = list{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

var (
	serviceForm = regexp.MustCompile(`^[!#-\[\]-~]{1,512}$`)
	hostForm    = regexp.MustCompile(`^(|(\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\])$`)
	methodForm  = regexp.MustCompile(`^[A-Za-z_-]+$`)
)

// Parse reads a routes file.
func Parse(text []byte, defaults Defaults) (*Table, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var f file
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return nil, rulefile.WithLikelyCause(err, text)
	}
	var more *file
	if err := decoder.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New("there is a second YAML document; put all routes in one list")
	}
	if f.Version != "" && f.Version != "1" {
		return nil, fmt.Errorf("version %.20s is unknown; this gateway reads version 1", f.Version)
	}
	if f.Routes == nil {
		return nil, errors.New(`there is no routes list; write "routes: []" to have none`)
	}
	return build(f.Routes, defaults)
}

func build(specs []*route, defaults Defaults) (*Table, error) {
	t := &Table{}
	for i, spec := range specs {
		if err := t.add(spec, defaults); err != nil {
			return nil, fmt.Errorf("route %d: %w", i+1, err)
		}
	}
	rest, err := (&route{}).compile(defaults)
	if err != nil {
		return nil, err
	}
	t.routes = append(t.routes, rest)
	return t, nil
}

func (t *Table) add(spec *route, defaults Defaults) error {
	if spec == nil {
		return errors.New("it is empty")
	}
	r, err := spec.compile(defaults)
	if err != nil {
		return err
	}
	if r.Upstreams == nil && defaults.NeedUpstreams {
		return errors.New("it has no upstreams, and --upstream is not set")
	}
	for i, earlier := range t.routes {
		if earlier.hides(r) {
			return fmt.Errorf("route %d matches all of its requests first; put the narrower route above the wider", i+1)
		}
	}
	t.routes = append(t.routes, r)
	return nil
}

func (spec *route) compile(defaults Defaults) (r *Route, err error) {
	r = &Route{Service: cmp.Or(spec.Service, DefaultService)}
	if !serviceForm.MatchString(r.Service) {
		return nil, fmt.Errorf("service %q must be up to 512 ASCII characters, without spaces, quotes or backslashes", r.Service)
	}
	if err := spec.compileMatch(r); err != nil {
		return nil, err
	}
	if err := spec.compileCharge(r); err != nil {
		return nil, err
	}
	r.Options = append(r.Options, client.OnFailure(*cmp.Or(spec.OnFailure, &defaults.OnFailure)))
	urls := spec.Upstreams
	if len(urls) == 0 {
		urls = defaults.Upstreams
	}
	if len(urls) > 0 {
		r.Upstreams, err = defaults.Pools.Of(urls)
	}
	return r, err
}

func (spec *route) compileMatch(r *Route) (err error) {
	if !hostForm.MatchString(spec.Host) {
		return fmt.Errorf("host %q must be an ASCII name such as api.example.com or *.example.com, without a port", spec.Host)
	}
	r.host = canonicalHost(spec.Host)
	for _, method := range spec.Methods {
		if !methodForm.MatchString(method) {
			return fmt.Errorf("%q is not a method; write a list such as [GET, POST]", method)
		}
		r.methods = append(r.methods, strings.ToUpper(method))
	}
	if spec.Path != "" && spec.Path[0] != '/' || strings.ContainsAny(spec.Path, "*?#{};") || strings.Contains(spec.Path, "/:") {
		return fmt.Errorf("path %q must be a plain prefix such as /api/search, with no pattern or query", spec.Path)
	}
	r.path, err = canonicalPath(spec.Path)
	return err
}

func (spec *route) compileCharge(r *Route) error {
	if spec.Cost != nil {
		cost, err := limit.ParseCount([]byte(*spec.Cost))
		if err != nil {
			return fmt.Errorf("cost %w", err)
		}
		r.Options = append(r.Options, client.Cost(int64(cost)))
	}
	if len(spec.Limits) == 0 {
		return nil
	}
	limits, err := limit.ParseList(strings.Join(spec.Limits, ","))
	if err != nil {
		return err
	}
	r.Unlimited = len(limits) == 0
	for _, l := range limits {
		r.Options = append(r.Options, client.Limit(l.Max, time.Duration(l.WindowMs)*time.Millisecond))
	}
	return nil
}
