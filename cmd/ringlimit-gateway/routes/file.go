package routes

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"regexp"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	maxFileBytes    = 4 << 20
	maxRefusalBytes = 64 << 10
)

// Defaults fill in what a route leaves out, and make the route of a request that matches none.
type Defaults struct {
	Upstreams     []string
	OnFailure     client.Policy
	NeedUpstreams bool // the gateway is a proxy, so each route must lead somewhere
	Pools         *upstream.Pools
}

var (
	serviceForm = regexp.MustCompile(`^[!#-\[\]-~]{1,512}$`)
	hostForm    = regexp.MustCompile(`^(|(\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\])$`)
	methodForm  = regexp.MustCompile(`^[A-Za-z_-]+$`)

	errNoRoutes = errors.New(`there is no routes list; write "routes: []" to have none`)
)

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
func Preflight(limits string, onFailure client.Policy) (*httplimit.Route, error) {
	d := newDraft(&Defaults{OnFailure: onFailure})
	d.Service = httplimit.PreflightService
	if err := d.setLimits([]string{limits}); err != nil {
		return nil, err
	}
	if d.Unlimited {
		return nil, errors.New("anyone can send a preflight, and it reaches the application, so give a limit")
	}
	r, err := d.finish()
	return &r.Route, err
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

func readRoute(spec yamlfile.Node, defaults *Defaults) (*Route, error) {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	given, err := spec.Fields("a route", names...)
	if err != nil {
		return nil, err
	}
	d := newDraft(defaults)
	for _, f := range fields {
		if value := given[f.name]; !value.Blank() {
			if err := f.read(d, f.name, value); err != nil {
				return nil, err
			}
		}
	}
	return d.finish()
}

// A draft is a route while its fields are read.
type draft struct {
	Route
	defaults  *Defaults
	onFailure client.Policy
}

func newDraft(defaults *Defaults) *draft {
	return &draft{defaults: defaults, onFailure: defaults.OnFailure}
}

func (d *draft) finish() (r *Route, err error) {
	d.Service = cmp.Or(d.Service, DefaultService)
	d.Options = append(d.Options, client.OnFailure(d.onFailure))
	if d.Upstreams == nil {
		err = d.setUpstreams(d.defaults.Upstreams)
	}
	return &d.Route, err
}

// A reader puts the value of a field into a draft. Its error has the line.
type reader func(d *draft, name string, value yamlfile.Node) error

var fields = []struct {
	name string
	read reader
}{
	{"host", one((*draft).setHost)},
	{"methods", many((*draft).setMethods)},
	{"path", one((*draft).setPath)},
	{"service", one((*draft).setService)},
	{"cost", one((*draft).setCost)},
	{"limits", many((*draft).setLimits)},
	{"on_failure", one((*draft).setOnFailure)},
	{"upstreams", many((*draft).setUpstreams)},
	{"refusal", (*draft).readRefusal},
}

func one(set func(*draft, string) error) reader { return readWith(yamlfile.Node.Text, set) }

func many(set func(*draft, []string) error) reader { return readWith(yamlfile.Node.Texts, set) }

func readWith[T any](get func(yamlfile.Node, string) (T, error), set func(*draft, T) error) reader {
	return func(d *draft, name string, value yamlfile.Node) error {
		text, err := get(value, name)
		if err != nil {
			return err
		}
		if err := set(d, text); err != nil {
			return value.Errorf("%v", err)
		}
		return nil
	}
}

func (d *draft) setHost(host string) error {
	if !hostForm.MatchString(host) {
		return fmt.Errorf("host %q must be an ASCII name such as api.example.com or *.example.com, without a port", host)
	}
	d.host = canonicalHost(host)
	return nil
}

func (d *draft) setMethods(methods []string) error {
	for _, method := range methods {
		if !methodForm.MatchString(method) {
			return fmt.Errorf("%q is not a method; write a list such as [GET, POST]", method)
		}
		d.methods = append(d.methods, strings.ToUpper(method))
	}
	return nil
}

func (d *draft) setPath(path string) (err error) {
	d.path, err = parsePattern(path)
	return err
}

func (d *draft) setService(service string) error {
	if service != "" && !serviceForm.MatchString(service) {
		return fmt.Errorf("service %q must be up to 512 ASCII characters, without spaces, quotes or backslashes", service)
	}
	d.Service = service
	return nil
}

func (d *draft) setCost(text string) error {
	cost, err := limit.ParseCount(text)
	if err != nil {
		return fmt.Errorf("cost %w", err)
	}
	d.Options = append(d.Options, client.Cost(int64(cost)))
	return nil
}

func (d *draft) setLimits(texts []string) error {
	if len(texts) == 0 {
		return nil
	}
	limits, err := limit.ParseList(strings.Join(texts, ","))
	if err != nil {
		return err
	}
	d.Unlimited = len(limits) == 0
	for _, l := range limits {
		if l != (limit.Limit{Max: l.Max, WindowMs: l.WindowMs}) {
			return fmt.Errorf("the limit %s is not a plain window", l)
		}
		d.Options = append(d.Options, client.Limit(l.Max, time.Duration(l.WindowMs)*time.Millisecond))
	}
	return nil
}

func (d *draft) setOnFailure(text string) error { return d.onFailure.UnmarshalText([]byte(text)) }

func (d *draft) setUpstreams(urls []string) (err error) {
	if len(urls) > 0 {
		d.Upstreams, err = d.defaults.Pools.Of(urls)
	}
	return err
}

func (d *draft) readRefusal(name string, value yamlfile.Node) error {
	given, err := value.Fields(name, "content_type", "body")
	if err != nil {
		return err
	}
	contentType, typeErr := given["content_type"].Text("content_type")
	body, bodyErr := given["body"].Text("body")
	if err := cmp.Or(typeErr, bodyErr); err != nil {
		return err
	}
	kind, _, err := mime.ParseMediaType(contentType)
	if err != nil || !strings.Contains(kind, "/") || given["body"].Blank() {
		return value.Errorf("a refusal needs a body, and a content_type such as application/json")
	}
	if len(body) > maxRefusalBytes {
		return value.Errorf("a refusal's body has at most %d KiB", maxRefusalBytes>>10)
	}
	d.Refusal = &httplimit.Refusal{ContentType: contentType, Body: body}
	return nil
}
