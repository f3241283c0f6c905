package live_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
)

// writesAtOnceAllStay is part of the contract.
func writesAtOnceAllStay(t *testing.T, c *cluster) {
	if c.node("a").Health().Source == live.File {
		return
	}
	for i := range 20 {
		user := fmt.Sprint(" USER u", i)
		c.node("a").expect("PROFILE SET"+user+" old 1", "OK")
		var writers sync.WaitGroup
		for name, line := range map[string]string{"a": "SET" + user + " x 1", "b": "DEL" + user + " old", "c": "SET" + user + " y 2"} {
			writers.Go(func() { c.node(name).do("PROFILE " + line) })
		}
		writers.Wait()
		c.awaitReply("PROFILE GET"+user, "x; 1; y; 2")
	}
}

// beginWrite starts to set alice's attribute x, and stays in the node's turn for a time.
func (n *node) beginWrite(writers *sync.WaitGroup, lasts time.Duration) {
	writers.Go(func() {
		err := n.Update(context.Background(), func(current *rules.Table) (rules.Batch, error) {
			key := rules.Key{Kind: rules.UserProfile, User: "alice"}
			held, _ := current.Get(key)
			time.Sleep(lasts)
			return rules.BatchOf(rules.Entry{Key: key, Profile: held.Profile.Put("x", "1")}), nil
		})
		if err != nil {
			n.cluster.t.Error(err)
		}
	})
	pass(0)
}

func TestAWriteWaitsForAnotherNodes(t *testing.T) {
	for name, meanwhile := range map[string]func(*cluster){
		"nothing":         func(*cluster) {},
		"a keeper leaves": func(c *cluster) { c.stop("a") },
		"a keeper is cut": func(c *cluster) { c.moveTo(1, "b") },
	} {
		t.Run(name, func(t *testing.T) {
			embedded(t, func(_ *testing.T, c *cluster) {
				d := c.start("d")
				var writers sync.WaitGroup
				c.node("c").beginWrite(&writers, time.Millisecond)
				meanwhile(c)
				d.expect("PROFILE SET USER alice y 2", "OK")
				writers.Wait()
				d.expect("PROFILE GET USER alice", "x; 1; y; 2")
			})
		})
	}
}

func TestAWriteFirstFetchesOneThatItMissed(t *testing.T) {
	embedded(t, func(_ *testing.T, c *cluster) {
		c.moveTo(1, "c")
		c.node("a").expect("PROFILE SET USER alice x 1", "OK")
		c.moveTo(0, "c")
		c.node("c").expect("PROFILE SET USER alice y 2", "OK")
		c.node("a").expect("PROFILE GET USER alice", "x; 1; y; 2")
	})
}

func TestANodeThatIsLostInItsTurnHoldsNobodyUp(t *testing.T) {
	embedded(t, func(t *testing.T, c *cluster) {
		var writers sync.WaitGroup
		c.node("c").beginWrite(&writers, time.Millisecond)
		c.moveTo(1, "c")
		began := time.Now()
		c.node("b").expect("PROFILE SET USER bob y 2", "OK")
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the write waited for %v", waited)
		}
		writers.Wait()
	})
}
