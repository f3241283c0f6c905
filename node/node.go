// Package node is one ringlimit node: for each call it finds the rule and the holder, then decides or forwards.
//
// This package wires the parts together, and runs keyed commands in batches (see Batch), from a client's connection or
// from a peer. So all of them are forwarded, replicated and saved in one way.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/backup"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/redis/keyspace"
	"github.com/ringlimit/ringlimit/node/redis/script"
	"github.com/ringlimit/ringlimit/node/redis/values"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// Config is what a Node needs.
type Config struct {
	// Cluster's Table, Clock, Log and NewServer are filled in by New.
	Cluster   replication.Config
	MaxMemory int64
	// MaxClientMemory bounds what clients make the node hold outside its table. 0 follows MaxMemory.
	MaxClientMemory int64
	// MaxRuleMemory bounds what the rules, and a change of them, may take. 0 is no bound.
	MaxRuleMemory int64
	// Redirect answers MOVED for another node's key, instead of forwarding the call.
	Redirect bool
	// Rules is empty for the embedded source, a file's path, or a postgres:// URL. It may hold a password.
	Rules   string
	Version string
	Log     *slog.Logger
	// LogThrottled is how many throttled pairs the log names each second.
	LogThrottled int
	// Time is for tests that set the clock.
	Time *clock.Manual
}

// A Node is safe for concurrent use.
type Node struct {
	Config  Config
	Table   *ringbuf.Table
	Cluster *replication.Cluster
	Clock   clock.Clock
	Tally   *tally.Tally
	Budget  *budget.Budget
	Rules   *live.Rules
	Status  *status.Reporter
	Scanner *scan.Scanner
	Support *support.Desk
	// Commands has all but those that concern a connection.
	Commands *command.Table

	scripts script.Library

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// New takes the node's folder, memory and peer port. Nothing runs until Start.
func New(config Config) (*Node, error) {
	table, err := ringbuf.New(ring.Partitions, config.MaxMemory)
	if err != nil {
		return nil, err
	}
	n := &Node{Config: config, Table: table, Tally: tally.New(config.Log, config.LogThrottled)}
	n.Clock = clock.New().With(config.Time)
	n.Budget = budget.New(cmp.Or(config.MaxClientMemory, budget.Default(config.MaxMemory)))
	cluster := config.Cluster
	cluster.Table, cluster.Clock, cluster.Log = table, n.Clock, config.Log
	cluster.NewServer = func() forward.Server { return n.newPeerServer() }
	cluster.GlobalScope = func() ringbuf.Scope { return n.Rules.Set().GlobalScope() }
	if n.Cluster, err = replication.New(cluster); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.openRules(); err != nil {
		n.cancel()
		return nil, errors.Join(err, n.Cluster.Close(), table.Close())
	}
	n.Status = &status.Reporter{
		Cluster: n.Cluster, Table: table, Tally: n.Tally, Rules: n.Rules, Version: config.Version, Started: time.Now(),
	}
	n.openSupport()
	n.Status.Serve()
	n.Support.Serve()
	n.scripts.Serve(n.Cluster)
	n.Commands = command.NewTable(config.Log, n.rows()...)
	return n, nil
}

func (n *Node) rows() []*command.Command {
	return slices.Concat(limits.Commands(), values.Commands(), n.scripts.Commands(), n.Status.Commands(),
		keyspace.Commands(n.Config.Log, func() int { return n.OwnKeys()[0] }),
		n.supportRows(), manage.Commands(n.ctx, n.Rules, n.Support, n.Config.Log), backup.Commands(n.gaps))
}

// CommandNames returns a table like a node's, in which commands can be found but not run.
func CommandNames() *command.Table {
	return command.NewTable(nil, (&Node{Rules: new(live.Rules)}).rows()...)
}

// Start loads the snapshot and joins the cluster. Until it has, calls are answered LOADING.
func (n *Node) Start() error {
	defer n.workers.Go(n.sweep) // a key that has expired in the snapshot may live on in the log
	n.workers.Go(n.tick)
	return n.Cluster.Start()
}

// tick ends each of the tally's seconds on the wall clock's, so that the nodes' histories line up.
func (n *Node) tick() {
	for n.ctx.Err() == nil {
		select {
		case <-n.ctx.Done():
		case <-time.After(time.Second - time.Duration(time.Now().Nanosecond())):
		}
		n.Tally.Tick()
	}
}

// Close stops the node and writes its snapshot. Call Cluster.Leave first to hand its partitions on.
// The table stays mapped, as a call that outlived its connection may still read it.
func (n *Node) Close() error {
	n.cancel()
	n.workers.Wait()
	return errors.Join(n.Cluster.Close(), n.Rules.Close())
}

// OwnKeys counts the keys that the node decides for, by database.
func (n *Node) OwnKeys() (keys [command.Databases]int) {
	status := n.Cluster.Status()
	keys[0] = status.Keys
	for partition, apart := range status.KeysApart {
		keys[0] = max(keys[0]-apart, 0) // the two are read a moment apart
		keys[command.DatabaseIn(partition)] += apart
	}
	return keys
}
