package replication_test

import (
	"bytes"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// refusalWatch is a log that notes a line about another cluster.
type refusalWatch struct{ seen atomic.Bool }

func (w *refusalWatch) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("belongs to another cluster")) {
		w.seen.Store(true)
	}
	return len(line), nil
}

// Two installations of one chart have the same names, may have the same secret, and draw addresses from one pool.
func TestNodeOfAnotherClusterAtAFormerMembersAddressIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	ours, first, err := nodetest.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	former, second, err := nodetest.Open(t.TempDir(), ours.Cluster.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	nodetest.Await(t, "the second node to be ready", former.Cluster.Ready)
	if err := errors.Join(ours.Close(), former.Close()); err != nil {
		t.Fatal(err)
	}

	name, log := ours.Cluster.Name, &refusalWatch{}
	nodetest.StartWith(t, func(c *node.Config) { c.Cluster.Name, c.Cluster.Addr = name, former.Cluster.Addr })
	ours, _ = nodetest.StartWith(t, func(c *node.Config) {
		c.Cluster.Name, c.Cluster.Dir, c.Log = name, dir, slog.New(slog.NewTextHandler(log, nil))
	})
	nodetest.Await(t, "the address to be tried", func() bool { return log.seen.Load() || len(ours.Cluster.Failed()) > 0 })
	if len(ours.Cluster.Failed()) > 0 {
		t.Error(<-ours.Cluster.Failed())
	}
}
