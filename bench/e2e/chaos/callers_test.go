package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A caller does a job from its reservation to its settlement, and notes in it what it is told.
type caller func(*job)

// A plainClient uses a stock Redis client as the manual says. After a failure it repeats its command at the next node.
type plainClient struct {
	*business
	nodes []*redis.Client
	once  bool
}

// A hasty client gives up on a node long before that is replaced, which is safe only with ONCE. A patient one
// waits for as long as a node may take.
const (
	hasty   = 300 * time.Millisecond
	patient = 6 * time.Second
)

func (b *business) plainClient(timeout time.Duration, nodes ...*harness.Node) *plainClient {
	c := &plainClient{business: b, once: timeout == hasty}
	for _, n := range nodes {
		client := redis.NewClient(&redis.Options{
			Addr: n.Addr(), Password: n.Password, MaxRetries: -1, DialerRetries: 1,
			ReadTimeout: timeout, PoolSize: maxOpenJobs,
		})
		b.t.Cleanup(func() { client.Close() })
		c.nodes = append(c.nodes, client)
	}
	return c
}

func (c *plainClient) do(j *job) {
	unanswered := c.reserve(j)
	if j.served {
		time.Sleep(j.work)
	} else if !unanswered {
		return
	}
	found := c.settle(j)
	switch {
	case unanswered && !c.once:
		j.doubt = "Without ONCE, an unanswered call may run after the settlement"
	case unanswered && !found:
		j.doubt = "An unanswered call may run after its repeat, which was denied and left no receipt"
	}
}

// reserve reports whether any attempt may have run without an answer.
func (c *plainClient) reserve(j *job) (unanswered bool) {
	args := slices.Concat([]any{"RATELIMIT"}, c.tariff.reservation(j), []any{"ID", j.id, "HOLD", "1h"})
	if c.once {
		args = append(args, "ONCE")
	}
	from := c.now()
	reply, unanswered := c.insist(j, args)
	d, _ := harness.DecisionOf(reply) // insist has reported any error
	if j.served = d.Allowed; !j.served {
		c.noteDenial(j, from)
	}
	return unanswered
}

func (c *plainClient) settle(j *job) (found bool) {
	reply, _ := c.insist(j, slices.Concat([]any{"RATELIMIT.SETTLE"}, c.tariff.settlement(j), []any{"ID", j.id}))
	found, _ = reply.Bool() // insist has reported any error
	if j.served && !found {
		c.t.Errorf("the receipt of an allowed call is gone: %v", j)
	}
	return found
}

// insist sends a command to one node after another, until one answers.
func (c *plainClient) insist(j *job, args []any) (reply *redis.Cmd, unanswered bool) {
	for deadline := c.now() + harness.Patience; ; time.Sleep(reconnectDelay) {
		node, from := c.nodes[(int(j.estimate)+len(j.told))%len(c.nodes)], c.now()
		reply = node.Do(context.Background(), args...)
		c.tell(j, from, node.Options().Addr, reply.String())
		err := reply.Err()
		if err == nil {
			return reply, unanswered
		}
		if !isTransient(err) || c.now() > deadline {
			c.t.Errorf("giving up on %v", j)
			return reply, true
		}
		unanswered = unanswered || outcomeOf("", harness.Decision{}, err) == unknown
	}
}

func isTransient(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || redis.IsLoadingError(err) ||
		strings.HasPrefix(err.Error(), "ERR unavailable")
}

const gatewayEstimate = 500

// gateway starts one before an application that takes each job's time, and gives its cost.
func (b *business) gateway(onFailure string, nodes ...*harness.Node) caller {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work, _ := time.ParseDuration(r.Header.Get("X-Work")) // the caller below writes it
		time.Sleep(work)
		w.Header().Set("X-Tokens", r.Header.Get("X-Cost"))
	}))
	b.t.Cleanup(app.Close)
	var addrs []string
	for _, n := range nodes {
		addrs = append(addrs, n.Addr())
	}
	g := harness.GatewayFor(b.t, strings.Join(addrs, ","), harness.Options{Args: []string{
		"--upstream", app.URL, "--config", rulesFile(b.t, billingRoutes()), "--on-failure", onFailure,
		"--redis-password", lanPassword, "--trusted-proxies", "127.0.0.1/32",
		"--user-header", "X-User", "--account-header", "X-Account",
	}})
	client := &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: maxOpenJobs}}
	return func(j *job) {
		j.estimate, j.cost = gatewayEstimate, max(j.cost, 1)
		from := b.now()
		status, err := request(client, g.Addr, j)
		b.tell(j, from, "the gateway "+g.Addr+" with --on-failure "+onFailure, fmt.Sprint(status))
		switch j.served = status == http.StatusOK; {
		case status == http.StatusTooManyRequests:
			b.noteDenial(j, from)
		case !j.served && (status != http.StatusServiceUnavailable || onFailure != "deny"):
			b.t.Errorf("error %v for %v", err, j)
		}
	}
}

func billingRoutes() string {
	const route = "  - {path: /%[1]s, service: %[1]s, cost: %[2]d, cost_header: X-Tokens}\n"
	routes := "routes:\n" + fmt.Sprintf(route, scarceService, gatewayEstimate)
	for i := range billingServices {
		routes += fmt.Sprintf(route, fmt.Sprint("service", i), gatewayEstimate)
	}
	return routes
}

func request(client *http.Client, addr string, j *job) (status int, err error) {
	r, err := http.NewRequest(http.MethodPost, "http://"+addr+"/"+j.service, nil)
	if err != nil {
		return 0, err
	}
	r.Header = http.Header{
		"X-User": {j.user}, "X-Account": {j.account}, "X-Cost": {strconv.FormatInt(j.cost, 10)}, "X-Work": {j.work.String()},
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
