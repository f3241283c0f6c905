package front

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const (
	// These bound the labels over any number of reloads. The rest count as otherLabel.
	maxServices   = 256
	maxRules      = 1024
	maxLabelBytes = 512
	otherLabel    = "(other)"
	// logEvery is the least time between two log lines of one kind.
	logEvery = 5 * time.Second
)

// A Monitor keeps the gateway's metrics, and logs its troubles without flooding.
// No label holds a user, unless a file of Envoy's asks for that.
type Monitor struct {
	log            *slog.Logger
	with           promauto.Factory
	decisions      *prometheus.CounterVec
	latency        prometheus.Histogram
	storeFailures  prometheus.Counter
	descriptors    *prometheus.CounterVec
	badTokens      prometheus.Counter
	estimated      prometheus.Counter
	upstreamErrors *prometheus.CounterVec
	inFlight       prometheus.Gauge

	mu              sync.Mutex // guards the maps
	services, rules map[string]bool
	topics          map[string]*topic
}

// A topic is one kind of log line.
type topic struct {
	logged rate.Sometimes
	count  int
}

// NewMonitor registers the metrics.
func NewMonitor(registry prometheus.Registerer, log *slog.Logger) *Monitor {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("ringlimit_gateway_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: help}, labels)
	}
	m := &Monitor{
		log: log, with: with, services: map[string]bool{}, rules: map[string]bool{}, topics: map[string]*topic{},

		decisions:      counter("decisions", "Decisions, and who made them.", "service", "result", "source"),
		storeFailures:  counter("store_failures", "Pipelines that the store did not answer.").WithLabelValues(),
		descriptors:    counter("envoy_descriptors", "Descriptors in the domains of --envoy-config.", "domain", "rule", "result"),
		badTokens:      counter("bad_tokens", "Tokens that counted as anonymous.").WithLabelValues(),
		estimated:      counter("estimated_calls", "Calls to a model that were billed by an estimate.").WithLabelValues(),
		upstreamErrors: counter("upstream_errors", "Requests that no upstream answered in full.", "reason"),
		latency: with.NewHistogram(prometheus.HistogramOpts{
			Name: "decision_seconds", Help: "Time that the limiter added to a request.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1},
		}),
		inFlight: with.NewGauge(prometheus.GaugeOpts{Name: "requests_in_flight", Help: "Requests and WebSockets being proxied."}),
	}
	// A series that starts at zero lets rate() see its first event.
	for _, reason := range []string{reasonUnreachable, reasonTimeout, reasonBroken} {
		m.upstreamErrors.WithLabelValues(reason)
	}
	for _, from := range []client.Source{client.FromStore, client.FromLocal} {
		m.decisions.WithLabelValues(routes.DefaultService, "allowed", from.String())
		m.decisions.WithLabelValues(routes.DefaultService, "denied", from.String())
	}
	m.decisions.WithLabelValues(routes.DefaultService, "invalid", client.FromNowhere.String())
	return m
}

// WatchStale exports a gauge that is 1 while problem returns an error.
func (m *Monitor) WatchStale(name, help string, problem func() error) {
	m.with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
		if problem() != nil {
			return 1
		}
		return 0
	})
}

// WatchBacklog exports what has become of the calls that the store missed.
func (m *Monitor) WatchBacklog(backlog func() client.Backlog) {
	counter := func(name, help string, read func() float64) {
		m.with.NewCounterFunc(prometheus.CounterOpts{Name: name + "_calls_total", Help: help}, read)
	}
	m.with.NewGaugeFunc(prometheus.GaugeOpts{Name: "owed_calls", Help: "Calls that the store missed, and has yet to record."},
		func() float64 { return float64(backlog().Owed) })
	counter("caught_up", "Calls that the store missed, and has since recorded.", func() float64 { return float64(backlog().CaughtUp) })
	counter("doubtful", "Calls that the store may have charged wrongly.", func() float64 { return float64(backlog().Doubtful) })
	counter("dropped", "Calls that the store missed, and will never record.", func() float64 { return float64(backlog().Dropped) })
}

// BadToken counts a token that named nobody.
func (m *Monitor) BadToken(err error) {
	m.badTokens.Inc()
	m.warn("a token is not good, so its sender counts as anonymous", "error", err)
}

// CountDropped exports the connections that a port closed to keep its bounds.
func (m *Monitor) CountDropped(port string, dropped func() uint64) {
	m.with.NewCounterFunc(prometheus.CounterOpts{
		Name: "connections_dropped_total", Help: "Connections closed because a port was full.",
		ConstLabels: prometheus.Labels{"port": port},
	}, func() float64 { return float64(dropped()) })
}

// StoreFailed counts a pipeline that got no answer.
func (m *Monitor) StoreFailed(err error) {
	m.storeFailures.Inc()
	m.warn("the store did not answer", "error", err)
}

// Write takes the standard logger's lines. net/http writes one for each bad connection, so any peer could flood the log.
func (m *Monitor) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.Contains(text, "panic serving") {
		m.warn("a handler panicked", "error", text)
	} else {
		m.warn("a connection failed", "error", text)
	}
	return len(line), nil
}

// Decided counts a verdict.
func (m *Monitor) Decided(v *httplimit.Verdict, took time.Duration) {
	result := "denied"
	switch {
	case v.Allowed:
		result = "allowed"
	case errors.Is(v.Err, context.Canceled) || errors.Is(v.Err, context.DeadlineExceeded):
		return // the client left before there was a decision
	case v.Status() == http.StatusBadRequest:
		result = "invalid"
		m.warn("refused an invalid request", "service", v.Service, "error", v.Err)
	case v.Err != nil:
		result = "error"
		m.warn("the store refused a call", "service", v.Service, "error", v.Err)
	case v.Source == client.FromLocal: // the store logs the denials that it makes
		m.warn("throttled without the store", "user", v.User, "service", v.Service,
			"limit", v.Limit, "retry_after_ms", v.RetryAfter.Milliseconds())
	}
	m.decisions.WithLabelValues(m.label(m.services, maxServices, v.Service), result, v.Source.String()).Inc()
	m.latency.Observe(took.Seconds())
}

func (m *Monitor) upstreamFailed(reason, service string, err error) {
	m.upstreamErrors.WithLabelValues(reason).Inc()
	m.warn("an upstream failed", "service", service, "reason", reason, "error", err)
}

// CountDescriptor counts what became of a descriptor under a rule of --envoy-config.
func (m *Monitor) CountDescriptor(domain, rule, result string) {
	m.descriptors.WithLabelValues(m.label(m.services, maxServices, domain), m.label(m.rules, maxRules, rule), result).Inc()
}

func (m *Monitor) label(known map[string]bool, most int, value string) string {
	value = strings.ToValidUTF8(value, "\uFFFD") // or the library panics
	m.mu.Lock()
	defer m.mu.Unlock()
	if !known[value] {
		if len(known) >= most || len(value) > maxLabelBytes {
			return otherLabel
		}
		known[value] = true
	}
	return value
}

// warn logs a constant message unless it did lately. The line counts the events since the last one.
func (m *Monitor) warn(message string, attributes ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.topics[message]
	if t == nil {
		t = &topic{logged: rate.Sometimes{Interval: logEvery}}
		m.topics[message] = t
	}
	t.count++
	t.logged.Do(func() {
		m.log.Warn(message, append(attributes, "count", t.count)...)
		t.count = 0
	})
}
