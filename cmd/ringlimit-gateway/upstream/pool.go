// Package upstream spreads requests over application servers and skips the dead ones.
//
// A request moves to another server only when no connection could be made. Only an idempotent one, which is
// repeated when a kept connection breaks, can reach an application twice.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	connectTimeout = 2 * time.Second
	deadFor        = 2 * time.Second // between attempts to reach a dead server
	maxIdlePerHost = 1024
	idleTimeout    = 90 * time.Second
)

// ErrUnreachable marks a request that was not sent, for want of a connection.
var ErrUnreachable = errors.New("no connection")

// Pools makes pools that share their connections, so that reloading the routes closes none.
// It is not safe for concurrent use, though its pools are.
type Pools struct {
	standard, cleartextHTTP2 *http.Transport
	directs                  map[string]*direct // by address
}

// NewPools bounds the wait for a response's headers by timeout. Bodies may stream for as long as they like.
func NewPools(timeout time.Duration) *Pools {
	p := &Pools{standard: newTransport(timeout), cleartextHTTP2: newTransport(timeout), directs: map[string]*direct{}}
	p.standard.Protocols.SetHTTP1(true)
	p.standard.Protocols.SetHTTP2(true)
	p.cleartextHTTP2.Protocols.SetUnencryptedHTTP2(true)
	return p
}

func newTransport(timeout time.Duration) *http.Transport {
	return &http.Transport{
		DialContext:           dial,
		Protocols:             new(http.Protocols),
		TLSHandshakeTimeout:   5 * time.Second,
		ResponseHeaderTimeout: timeout,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       idleTimeout,
		MaxIdleConnsPerHost:   maxIdlePerHost,
		DisableCompression:    true, // the client and the application agree on that between themselves
	}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return conn, nil
}

// A Pool is an http.RoundTripper that takes its servers in turn.
type Pool struct {
	servers []*server
	turn    atomic.Uint64
}

type server struct {
	scheme, host string
	transport    *http.Transport
	direct       *direct                   // nil unless it speaks plain HTTP/1
	retryAt      atomic.Pointer[time.Time] // nil while it is alive
}

// Of makes a pool of http://, https:// and h2c:// servers.
func (p *Pools) Of(urls []string) (*Pool, error) {
	pool := &Pool{}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || !isServer(u) {
			return nil, fmt.Errorf("upstream %q must be like http://app:3000: http, https or h2c, a host, and no path", text)
		}
		s := &server{scheme: u.Scheme, host: u.Host, transport: p.standard}
		switch u.Scheme {
		case "h2c":
			s.scheme, s.transport = "http", p.cleartextHTTP2
		case "http":
			s.direct = p.directTo(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
		}
		pool.servers = append(pool.servers, s)
	}
	return pool, nil
}

func (p *Pools) directTo(address string) *direct {
	if p.directs[address] == nil {
		p.directs[address] = &direct{address: address, timeout: p.standard.ResponseHeaderTimeout}
	}
	return p.directs[address]
}

func isServer(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https" || u.Scheme == "h2c") &&
		u.Hostname() != "" && u.User == nil && (u.Path == "" || u.Path == "/") && u.RawQuery == ""
}

// RoundTrip tries the live servers, and then the dead ones. It rewrites r's URL, so r must be the caller's own copy,
// and it leaves r's body for the caller to close.
func (p *Pool) RoundTrip(r *http.Request) (response *http.Response, err error) {
	if r.Body != nil {
		r.Body = io.NopCloser(r.Body) // a transport closes the body even when it cannot connect
	}
	for s := range p.candidates {
		if err != nil {
			trailer := r.Trailer     // its values come with the body's end
			r = r.Clone(r.Context()) // the failed attempt may still hold the original
			r.Trailer = trailer
		}
		response, err = s.roundTrip(r) //nolint:bodyclose // it is the result
		if !errors.Is(err, ErrUnreachable) || r.Context().Err() != nil {
			break
		}
	}
	return response, err
}

func (p *Pool) candidates(yield func(*server) bool) {
	var dead []*server
	for turn, n := p.turn.Add(1), 0; n < len(p.servers); n++ {
		s := p.servers[(turn+uint64(n))%uint64(len(p.servers))]
		if !s.worthTrying() {
			dead = append(dead, s)
			p.turn.Add(1) // or the next server would take the dead one's share too
		} else if !yield(s) {
			return
		}
	}
	for _, s := range dead {
		if !yield(s) {
			return
		}
	}
}

// worthTrying lets one request at a time find out whether a dead server is back.
func (s *server) worthTrying() bool {
	at := s.retryAt.Load()
	return at == nil || time.Now().After(*at) && s.retryAt.CompareAndSwap(at, new(time.Now().Add(connectTimeout+deadFor)))
}

func (s *server) roundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Scheme, r.URL.Host = s.scheme, s.host
	response, err := s.send(r)
	if errors.Is(err, ErrUnreachable) && r.Context().Err() == nil {
		s.retryAt.Store(new(time.Now().Add(deadFor)))
	} else if err == nil && s.retryAt.Load() != nil {
		s.retryAt.Store(nil)
	}
	return response, err
}

// send counts a failed TLS handshake as no connection. The dialer cannot, as the handshake comes after it.
func (s *server) send(r *http.Request) (*http.Response, error) {
	if s.direct != nil && suitsDirect(r) {
		return s.direct.RoundTrip(r)
	}
	if s.scheme != "https" {
		return s.transport.RoundTrip(r)
	}
	var connecting atomic.Bool
	response, err := s.transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})))
	if err != nil && connecting.Load() && !errors.Is(err, ErrUnreachable) {
		err = fmt.Errorf("%w: TLS with %s: %w", ErrUnreachable, s.host, err)
	}
	return response, err
}
