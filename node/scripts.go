package node

import (
	"context"
	"errors"

	"github.com/ringlimit/ringlimit/node/script"
	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// SCRIPT LOAD sends a script to every peer. A node that lacks one all the same, as it joined later or
// the script came by EVAL, asks its peers before it answers NOSCRIPT.
const (
	loadScriptTopic   = "script.load"
	findScriptTopic   = "script.find"
	flushScriptsTopic = "script.flush"
)

var (
	errNoScript       = errors.New("NOSCRIPT No matching script. Please use EVAL.") //nolint:staticcheck // Redis's words
	errScriptKeySlots = errors.New("CROSSSLOT Keys in request don't hash to the same slot")
)

func scriptCommands() []*Command {
	bySource := func(n *Node, source []byte) (*script.Script, error) { return n.scripts.Add(source, false) }
	return []*Command{
		scriptCommand("eval", "<script>", true, bySource), scriptCommand("evalsha", "<sha1>", true, (*Node).findScript),
		scriptCommand("eval_ro", "<script>", false, bySource), scriptCommand("evalsha_ro", "<sha1>", false, (*Node).findScript),
	}
}

// scriptCommand is not once: a limiter's script is a hit, which may count twice when a node is lost, but must not fail.
func scriptCommand(name, syntax string, write bool, find func(*Node, []byte) (*script.Script, error)) *Command {
	return &Command{
		Spec: Spec{Name: name, Arity: -3, Write: write, Syntax: syntax + " <numkeys> [<key>...] [<arg>...]", Summary: "Runs a Lua script on the keys of one slot."},
		parse: func(b *Batch, c *call) (err error) {
			if err = b.parseScriptKeys(c); err == nil {
				c.script, err = find(b.node, c.args[1])
			}
			return err
		},
		run: func(b *Batch, c *call, s *ringbuf.Shard, out []byte) []byte {
			keys, _ := values.ParseInt(c.args[2])
			return c.script.Run(&script.Call{
				Call: values.Call{Shard: s, Clock: &b.node.Clock, RESP3: b.resp3}, Table: b.node.Table, Slot: c.slot,
				Keys: c.args[3:][:keys], Args: c.args[3+keys:], ReadOnly: !write, Allowance: &b.allowance,
				OnUnknown: b.node.noteUnknownInScript,
			}, out)
		},
	}
}

func (n *Node) noteUnknownInScript(name []byte) { n.NoteUnknown(name, "a script") }

func (b *Batch) parseScriptKeys(c *call) error {
	count, ok := values.ParseInt(c.args[2])
	switch {
	case !ok:
		return values.ErrNotInteger
	case count > int64(len(c.args)-3):
		return errors.New("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return errors.New("ERR Number of keys can't be negative")
	case count == 0:
		c.forward = true // it has no slot that MOVED could name
		return nil
	}
	b.addValueKey(c, c.args[3])
	for _, key := range c.args[4 : 3+count] {
		if ring.Slot(key) != c.slot {
			return errScriptKeySlots
		}
	}
	return nil
}

func (n *Node) findScript(sha []byte) (*script.Script, error) {
	id, ok := script.ParseID(sha)
	if !ok {
		return nil, errNoScript
	}
	if s := n.scripts.Get(id); s != nil {
		return s, nil
	}
	if n.Loading() {
		return nil, errLoading
	}
	return n.fetchScript(id)
}

// fetchScript takes the first good answer, so that a silent peer does not hold it up.
func (n *Node) fetchScript(id script.ID) (*script.Script, error) {
	ctx, cancel := context.WithTimeout(n.ctx, askTimeout)
	defer cancel()
	peers := n.Cluster.View().Peers
	sources := make(chan []byte, len(peers))
	for _, peer := range peers {
		go func() {
			source, _ := n.Cluster.Ask(ctx, peer, findScriptTopic, id[:]) // any failure is a peer without it
			sources <- source
		}()
	}
	for range peers {
		if source := <-sources; source != nil && script.IDOf(source) == id {
			return n.scripts.Add(source, true)
		}
	}
	return nil, errNoScript
}

// HasScript reports whether EVALSHA would find a script.
func (n *Node) HasScript(sha []byte) bool {
	_, err := n.findScript(sha)
	return err == nil
}

// LoadScript compiles a script for the whole cluster. Its error is a reply.
func (n *Node) LoadScript(source []byte) (script.ID, error) {
	s, err := n.scripts.Add(source, true)
	if err != nil {
		return script.ID{}, err
	}
	n.askAll(loadScriptTopic, source)
	return s.ID, nil
}

// FlushScripts forgets the scripts of the whole cluster.
func (n *Node) FlushScripts() {
	n.scripts.Flush()
	n.askAll(flushScriptsTopic, nil)
}

func (n *Node) serveScripts() {
	n.Cluster.Handle(loadScriptTopic, func(_ *replication.Peer, source []byte) ([]byte, error) {
		_, err := n.scripts.Add(source, true)
		return nil, err
	})
	n.Cluster.Handle(findScriptTopic, func(_ *replication.Peer, sha []byte) ([]byte, error) {
		id, _ := script.ParseID(sha)
		if s := n.scripts.Get(id); s != nil {
			return []byte(s.Source), nil
		}
		return nil, errNoScript
	})
	n.Cluster.Handle(flushScriptsTopic, func(*replication.Peer, []byte) ([]byte, error) {
		n.scripts.Flush()
		return nil, nil
	})
}
