package harness

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Options describe a server. The zero value is one on a free loopback port with default settings.
type Options struct {
	Args     []string      // further flags
	Env      []string      // further environment variables, as NAME=value
	CPUs     string        // a taskset list such as "0"; empty for any
	Wrap     []string      // a program that replaces itself with the server, such as "ip netns exec a"
	Host     string        // the address to bind; 127.0.0.1 by default
	Port     int           // a free one by default
	Dir      string        // by default a new directory, which Close removes
	Password string        // required of clients, and sent by Client
	TLS      *Certificates // served on the client port, and trusted by Client; nodes only
	Program  string        // another build of ringlimit; nodes only
	Name     string        // nodes only
	Zone     string        // nodes only
	Join     []string      // nodes only
}

// Server is what ringlimit nodes and Redis servers have in common.
// Process is the current run; a change to Options applies from the next one.
type Server struct {
	*Process
	Options
	ownsDir bool
}

func newServer(o Options) (s Server, err error) {
	s.Options = o
	s.Host = cmp.Or(o.Host, "127.0.0.1")
	if o.Port == 0 {
		if s.Port, err = FreePort(); err != nil {
			return s, err
		}
	}
	if s.ownsDir = o.Dir == ""; s.ownsDir {
		s.Dir, err = os.MkdirTemp("", "ringlimit-bench-")
	}
	return s, err
}

// launch runs program with the flags that both kinds of server share, then the given ones.
func (s *Server) launch(program string, flags ...string) error {
	args := append([]string{}, s.Wrap...)
	args = append(args, program, "--bind", s.Host, "--port", strconv.Itoa(s.Port), "--dir", s.Dir)
	args = append(args, flagIfSet("--requirepass", s.Password)...)
	args = append(append(args, flags...), s.Args...)
	p, err := Start(Command{Args: args, Env: s.Env, CPUs: s.CPUs})
	if err == nil {
		s.Process = p
	}
	return err
}

func flagIfSet(flag, value string) []string {
	if value == "" {
		return nil
	}
	return []string{flag, value}
}

// Addr returns the host and port for clients.
func (s *Server) Addr() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// ClientTLS returns what a client needs to trust the server, or nil if it serves no TLS.
func (s *Server) ClientTLS() *tls.Config {
	if s.TLS == nil {
		return nil
	}
	return s.TLS.ClientConfig()
}

// Client returns a new client that never sends a command twice. The caller closes it.
func (s *Server) Client() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: s.Addr(), Password: s.Password, TLSConfig: s.ClientTLS(),
		MaxRetries: -1, DialerRetries: 1, ReadTimeout: Patience,
	})
}

// Info returns the fields of one section of INFO.
func (s *Server) Info(section string) (map[string]string, error) {
	client := s.Client()
	defer client.Close()
	text, err := client.Info(context.Background(), section).Result()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// WaitListening waits until the client port accepts connections.
func (s *Server) WaitListening() error { return s.WaitAccepting(s.Addr()) }

// Close kills the server and removes its directory, unless that was the caller's.
func (s *Server) Close() {
	if s.Process != nil {
		s.Kill()
	}
	if s.ownsDir {
		_ = os.RemoveAll(s.Dir) // a leftover temporary directory harms no result
	}
}

// StartRedis starts "redis-server" or "valkey-server" without persistence, and waits until it listens.
func StartRedis(program string, o Options) (*Server, error) {
	s, err := newServer(o)
	if err != nil {
		return nil, err
	}
	if err = s.launch(program, "--save", "", "--appendonly", "no"); err == nil {
		err = s.WaitListening()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return &s, nil
}
