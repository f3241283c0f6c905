package routes

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const maxDelay = 30 * time.Second

var (
	serviceForm = regexp.MustCompile(`^[!#-\[\]-~]{1,512}$`)
	hostForm    = regexp.MustCompile(`^(|(\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\])$`)
	methodForm  = regexp.MustCompile(`^[A-Za-z_-]+$`)
	headerForm  = regexp.MustCompile(`^[\w-]+$`)
)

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
	if d.Unlimited && (d.CountStatuses != nil || !given["cost_header"].Blank() || d.Delayed) {
		return nil, spec.Errorf("an unlimited route counts nothing, so it takes no count_statuses, cost_header or delay")
	}
	if err := d.checkAPI(given); err != nil {
		return nil, err
	}
	if d.Service == "" && d.Limits != nil {
		if err := d.setService(d.ownService()); err != nil {
			return nil, spec.Errorf("the route is too long to be the name of its count, so give it a service")
		}
	}
	return d.finish()
}

// A draft is a route while its fields are read.
type draft struct {
	Route
	defaults     *Defaults
	hasBucket    bool
	placeholders []string // for each segment of the path, its {name} or ""
	units        []string // of cost and cost_header
}

func newDraft(defaults *Defaults) *draft {
	d := &draft{defaults: defaults, Route: Route{Cost: 1, OnFailure: defaults.OnFailure}}
	d.UnitHeaders = map[string]string{}
	return d
}

func (d *draft) finish() (r *Route, err error) {
	d.Service = cmp.Or(d.Service, DefaultService)
	d.Options = append(append(d.Options, d.Limits...), client.Cost(d.Cost), client.OnFailure(d.OnFailure))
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
	{"with", (*draft).readAttributes},
	{"cost", byUnit((*draft).setCost)},
	{"limits", many((*draft).setLimits)},
	{"on_failure", one((*draft).setOnFailure)},
	{"upstreams", many((*draft).setUpstreams)},
	{"count_statuses", many((*draft).setCountStatuses)},
	{"cost_header", byUnit((*draft).setCostHeader)},
	{"delay", one((*draft).setDelay)},
	{"refusal", (*draft).readRefusal},
	{"api", one((*draft).setAPI)},
	{"max_output", one((*draft).setMaxOutput)},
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
	d.path, d.placeholders, err = parsePattern(path)
	return err
}

func (d *draft) setService(service string) error {
	if service != "" && !serviceForm.MatchString(service) {
		return fmt.Errorf("service %q must be up to 512 ASCII characters, without spaces, quotes or backslashes", service)
	}
	d.Service = service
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
	if !d.Unlimited {
		d.Limits = []client.Option{client.LimitText(limit.FormatList(limits))}
	}
	d.hasBucket = slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.Paces() })
	if slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.HoldsPlaces() }) {
		return d.needResponse("a concurrent limit")
	}
	return nil
}

// needResponse refuses what only the gateway's own proxy can do, if the routes also serve another.
func (d *draft) needResponse(what string) error {
	if d.defaults.ForwardAuth || d.defaults.Envoy {
		return fmt.Errorf("%s needs the response, which another proxy never shows the gateway; "+
			"serve this route from a gateway without --auth-listen and --envoy-listen", what)
	}
	return nil
}

func (d *draft) setCountStatuses(texts []string) error {
	if len(texts) == 0 {
		return errors.New("count_statuses is empty, so nothing would count; write a list such as [401, 403]")
	}
	for _, text := range texts {
		first, last, ok := parseStatuses(text)
		if !ok {
			return fmt.Errorf("%.20q is not a response's status; write a list such as [401, 403], [4xx] or [400-404]", text)
		}
		for status := first; status <= last; status++ {
			d.CountStatuses = append(d.CountStatuses, status)
		}
	}
	return d.needResponse("count_statuses")
}

// parseStatuses reads "401", "4xx" or "400-404".
func parseStatuses(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if class, isClass := strings.CutSuffix(strings.ToLower(text), "xx"); isClass {
		from, to = class+"00", class+"99"
	} else if !isRange {
		to = from
	}
	first, _ = strconv.Atoi(strings.TrimSpace(from))
	last, _ = strconv.Atoi(strings.TrimSpace(to))
	hasFinal := last >= http.StatusOK || first <= http.StatusSwitchingProtocols && last >= http.StatusSwitchingProtocols
	return first, last, 100 <= first && first <= last && last <= 599 && hasFinal
}

func (d *draft) setDelay(text string) error {
	ms, err := limit.ParseWindow(text)
	delay := time.Duration(ms) * time.Millisecond
	switch {
	case err != nil:
		return fmt.Errorf("delay %w", err)
	case delay > maxDelay:
		return fmt.Errorf("delay is at most %v, as the request waits in the gateway", maxDelay)
	case d.defaults.Envoy:
		return errors.New("delay cannot work with --envoy-listen: Envoy lets a request through when the answer is late")
	case d.Limits != nil && !d.hasBucket:
		return errors.New("delay paces only a token bucket; give the route a limit such as 50/1s burst 5")
	}
	d.Options, d.Delayed = append(d.Options, client.Delay(delay)), true
	return nil
}

func (d *draft) setOnFailure(text string) error { return d.OnFailure.UnmarshalText([]byte(text)) }

func (d *draft) setUpstreams(urls []string) (err error) {
	if len(urls) > 0 {
		d.Upstreams, err = d.defaults.Pools.Of(urls)
	}
	return err
}
