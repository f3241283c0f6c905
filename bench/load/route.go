//go:build linux

package load

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/ring"
)

const (
	refreshEvery = 500 * time.Millisecond
	ownerSample  = 1000 // keys looked at to find the nodes that have work
)

// A slotMap is one answer to CLUSTER SLOTS.
type slotMap struct {
	nodes []string
	owner [ring.Slots]uint16 // index in nodes
}

// routes holds the slot map in use, and the nodes that refused a connection under it.
type routes struct {
	latest  atomic.Pointer[slotMap]
	refused map[string]*slotMap
	stop    context.CancelFunc
}

func (g *Generator) connectAll() error {
	nodes := []string{g.config.Addr}
	if g.config.Cluster {
		var err error
		if g.routes, err = newRoutes(g.config); err != nil {
			return err
		}
		nodes = g.busyNodes()
	}
	conns := len(nodes)
	if g.config.Rate == 0 {
		conns = max(conns, g.config.Conns)
	}
	for i := range conns {
		if _, err := g.connect(nodes[i%len(nodes)]); err != nil {
			return err
		}
	}
	return nil
}

func (g *Generator) connect(addr string) (*link, error) {
	l, err := dialLink(addr, g.config.TLS)
	if err != nil {
		return nil, err
	}
	g.links[int32(l.socket.fd)], g.byAddr[addr] = l, l
	return l, l.watch(g.epoll, unix.EPOLL_CTL_ADD)
}

func (g *Generator) disconnect(l *link) {
	delete(g.links, int32(l.socket.fd))
	delete(g.byAddr, l.addr)
	// A child between fork and exec holds the socket open, so closing alone may leave it watched.
	_ = l.watch(g.epoll, unix.EPOLL_CTL_DEL)
	_ = unix.Close(l.socket.fd)
}

// busyNodes lists the owners of the first keys. A connection to any other node might never draw a key.
func (g *Generator) busyNodes() []string {
	var nodes []string
	for id := range min(g.config.Keys, ownerSample) {
		nodes = append(nodes, g.owner(id))
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (g *Generator) owner(id uint64) string {
	if g.routes == nil {
		return g.config.Addr
	}
	slots := g.routes.latest.Load()
	return slots.nodes[slots.owner[ring.Slot(g.template.key(id))]]
}

// drawFor draws until a key belongs to the link's node.
func (g *Generator) drawFor(l *link) uint64 {
	for {
		if id := g.draw(); g.routes == nil || g.owner(id) == l.addr {
			return id
		}
	}
}

// linkFor gives the link to a key's owner or, while that is down, to any node. There must be one.
func (g *Generator) linkFor(id uint64) *link {
	addr := g.owner(id)
	if l := g.byAddr[addr]; l != nil {
		return l
	}
	if slots := g.routes.latest.Load(); g.routes.refused[addr] != slots {
		if l, err := g.connect(addr); err == nil {
			return l
		}
		g.routes.refused[addr] = slots
	}
	for _, l := range g.links {
		return l
	}
	panic("load: no link is left")
}

// newRoutes reads the slot map, and for an open loop keeps it fresh.
func newRoutes(config Config) (*routes, error) {
	slots, err := readSlots(context.Background(), config.Addr, config.TLS)
	if err != nil {
		return nil, fmt.Errorf("CLUSTER SLOTS at %s: %w", config.Addr, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &routes{refused: map[string]*slotMap{}, stop: stop}
	r.latest.Store(slots)
	if config.Rate > 0 {
		go r.refresh(ctx, config.TLS)
	}
	return r, nil
}

// refresh asks the known nodes in turn, and keeps the old map when one does not answer.
func (r *routes) refresh(ctx context.Context, config *tls.Config) {
	for turn := 0; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(refreshEvery):
		}
		nodes := r.latest.Load().nodes
		if slots, err := readSlots(ctx, nodes[turn%len(nodes)], config); err == nil {
			r.latest.Store(slots)
		}
	}
}

func readSlots(ctx context.Context, addr string, config *tls.Config) (*slotMap, error) {
	client := redis.NewClient(&redis.Options{Addr: addr, TLSConfig: config, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	ranges, err := client.ClusterSlots(ctx).Result() //nolint:staticcheck // most clients still route by it
	if err != nil {
		return nil, err
	}
	slots, covered := &slotMap{}, 0
	for _, r := range ranges {
		primary := r.Nodes[0].Addr
		if !slices.Contains(slots.nodes, primary) {
			slots.nodes = append(slots.nodes, primary)
		}
		for slot := r.Start; slot <= r.End; slot++ {
			slots.owner[slot] = uint16(slices.Index(slots.nodes, primary))
			covered++
		}
	}
	if covered != ring.Slots {
		return nil, errors.New("some slots have no owner")
	}
	return slots, nil
}
