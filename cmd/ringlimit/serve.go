package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/admin"
	"github.com/ringlimit/ringlimit/node/api"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/logs"
	"github.com/ringlimit/ringlimit/node/ports"
	"github.com/ringlimit/ringlimit/resp"
)

// clientDrainTimeout is how long a stopping node waits for clients to take their last replies.
const clientDrainTimeout = 3 * time.Second

// Run is a node's life: take the ports, load, join, serve, hand everything on, save.
func (f *serveCommand) Run(in *invocation) error {
	if err := cmp.Or(f.check(), f.loadSecrets()); err != nil {
		return err
	}
	if err := f.checkRegions(f.ClusterSecret); err != nil {
		return err
	}
	at, err := f.addresses()
	if err != nil {
		return err
	}
	log := logs.New(in.stderr, f.Flags)
	defer log.Close()
	if err := f.findZone(in.ctx, log.Logger); err != nil {
		return err
	}
	config, configErr := f.nodeConfig(at, log)
	tlsConfig, tlsErr := f.tlsConfig(log.Logger)
	if err := cmp.Or(configErr, tlsErr); err != nil {
		return err
	}
	users, err := auth.Open(auth.Config{Passwords: f.Requirepass, AdminPasswords: f.Adminpass, File: f.Users})
	if err != nil {
		return fmt.Errorf("--users %w", err)
	}
	go users.Follow(in.ctx, log.Logger)
	clients, web, err := f.listen(at)
	if err != nil {
		return err
	}
	defer clients.Close()
	defer web.Close()
	n, err := node.New(config)
	if err != nil {
		return err
	}

	go n.Budget.HurryCollector(in.ctx.Done())
	front := resp.Serve(clients, resp.Config{
		Node: n, Log: log.Logger, MaxClients: f.maxClients(log),
		Users: users, TLS: tlsConfig,
	})
	var fronts http.Handler
	if f.HTTPAPI {
		fronts = api.New(front)
	}
	pages := admin.Serve(web, admin.Config{
		Node: n, Log: log, Clients: func() admin.Clients { return clientsOf(front) },
		Users: users, TLS: tlsConfig, Hosts: f.HTTPHost, Pprof: f.Pprof, API: fronts,
	})
	defer pages.Close()
	if err = n.Start(); err == nil {
		log.Info("listening", "addr", clients.Addr().String(), "http", "http://"+web.Addr().String(),
			"name", config.Cluster.Name, "zone", f.Zone, "dir", config.Cluster.Dir, "maxmemory", config.MaxMemory, "version", version)
		err = f.serveUntilStopped(in.ctx, n, log.Logger)
	}
	var draining sync.WaitGroup
	if f.HTTPAPI {
		draining.Go(func() { drainHTTP(pages) })
	}
	front.Shutdown(clientDrainTimeout)
	draining.Wait()
	return errors.Join(err, n.Close())
}

// drainHTTP answers the requests that are running, so that their hits are saved with the rest.
func drainHTTP(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), clientDrainTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}

func (f *serveCommand) listen(at addresses) (clients, web *net.TCPListener, err error) {
	if clients, err = listen("--port", at.bind, f.Port); err != nil {
		return nil, nil, err
	}
	if web, err = listen("--http-port", at.bind, *cmp.Or(f.HTTPPort, new(f.Port+ports.HTTPOffset))); err != nil {
		return nil, nil, errors.Join(err, clients.Close())
	}
	return clients, web, nil
}

func clientsOf(front *resp.Server) admin.Clients {
	stats := front.Stats()
	return admin.Clients{
		Connected: stats.Clients, Max: front.MaxClients,
		Rejected: stats.Rejected, Commands: stats.Commands, Unknown: stats.Unknown,
	}
}

func (f *serveCommand) serveUntilStopped(ctx context.Context, n *node.Node, log *slog.Logger) error {
	select {
	case err := <-n.Cluster.Failed():
		return err
	case <-ctx.Done():
	}
	log.Info("stopping")
	drain, cancel := context.WithTimeout(context.Background(), f.DrainTimeout)
	defer cancel()
	n.Cluster.Leave(drain)
	return nil
}
