package routes

import (
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const maxFileBytes = 4 << 20

// Defaults fill in what a route leaves out, and make the route of a request that matches none.
type Defaults struct {
	Upstreams     []string
	OnFailure     client.Policy
	NeedUpstreams bool // the gateway is a proxy, so each route must lead somewhere
	ForwardAuth   bool // it answers proxies that never show it a response
	Envoy         bool // it answers Envoy, which does not wait either
	Tokens        bool // it verifies tokens
	Pools         *upstream.Pools
}

var errNoRoutes = errors.New(`there is no routes list; write "routes: []" to have none`)

// Open reads the routes file at path. With an empty path, every request takes the default route.
func Open(path string, defaults Defaults) (*watch.Source[*Table], error) {
	if path == "" {
		return watch.Open(func() (*Table, error) { return build(yamlfile.Node{}, &defaults) })
	}
	return watch.Open(func() (*Table, error) {
		text, err := yamlfile.ReadFile(path, maxFileBytes)
		if err != nil {
			return nil, err
		}
		table, err := Parse(text, defaults)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return table, nil
	}, path)
}

// Preflight makes the route that CORS preflights are charged to.
func Preflight(limits string, onFailure client.Policy) (*Route, error) {
	d := newDraft(&Defaults{OnFailure: onFailure, ForwardAuth: true})
	d.Service = httplimit.PreflightService
	if err := d.setLimits([]string{limits}); err != nil {
		return nil, err
	}
	if d.Unlimited {
		return nil, errors.New("anyone can send a preflight, and it reaches the application, so give a limit")
	}
	return d.finish()
}

// Parse reads a routes file.
func Parse(text []byte, defaults Defaults) (*Table, error) {
	root, err := yamlfile.Parse(text)
	if errors.Is(err, yamlfile.ErrEmpty) {
		return nil, errNoRoutes
	} else if err != nil {
		return nil, err
	}
	file, err := root.Fields("a routes file", "version", "routes")
	if err != nil {
		return nil, err
	}
	if version := file["version"]; !version.Blank() {
		if text, err := version.Text("version"); err != nil || text != "1" {
			return nil, version.Errorf("version %.20s is unknown; this gateway reads version 1", text)
		}
	}
	if file["routes"].Blank() {
		return nil, errNoRoutes
	}
	return build(file["routes"], &defaults)
}

func build(list yamlfile.Node, defaults *Defaults) (*Table, error) {
	t := &Table{}
	if err := list.Each(func(spec yamlfile.Node) error { return t.add(spec, defaults) }); err != nil {
		return nil, err
	}
	rest, err := newDraft(defaults).finish()
	if err != nil {
		return nil, err
	}
	t.routes = append(t.routes, rest)
	return t, nil
}

func (t *Table) add(spec yamlfile.Node, defaults *Defaults) error {
	if spec.Blank() {
		return spec.Errorf("route %d is empty", len(t.routes)+1)
	}
	r, err := readRoute(spec, defaults)
	if err != nil {
		return err
	}
	if r.Upstreams == nil && defaults.NeedUpstreams {
		return spec.Errorf("route %d has no upstreams, and --upstream is not set", len(t.routes)+1)
	}
	for i, earlier := range t.routes {
		if earlier.hides(r) {
			return spec.Errorf("route %d matches all of route %d's requests first; put the narrower route above the wider",
				i+1, len(t.routes)+1)
		}
	}
	t.routes = append(t.routes, r)
	return nil
}
