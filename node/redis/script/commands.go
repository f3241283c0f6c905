package script

import (
	"context"
	"errors"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication"
)

// SCRIPT LOAD sends a script to every peer. A node that lacks one all the same, as it joined later or
// the script came by EVAL, asks its peers before it answers NOSCRIPT.
const (
	loadScriptTopic   = "script.load"
	findScriptTopic   = "script.find"
	flushScriptsTopic = "script.flush"
)

var errNoScript = errors.New("NOSCRIPT No matching script. Please use EVAL.") //nolint:staticcheck // Redis's words

// A Library is the scripts of a cluster, as one node has them. It is safe for concurrent use.
type Library struct {
	cluster *replication.Cluster
	cache   Cache
}

// Commands returns the package's rows of the table.
func (l *Library) Commands() []*command.Command {
	bySource := func(source []byte) (*Script, error) { return l.cache.Add(source, false) }
	return []*command.Command{
		evalCommand("eval", "<script>", true, bySource), evalCommand("evalsha", "<sha1>", true, l.find),
		evalCommand("eval_ro", "<script>", false, bySource), evalCommand("evalsha_ro", "<sha1>", false, l.find),
		{
			Name: "script", Arity: -2, Needs: auth.Redis, Write: true, Vital: true, Summary: "Keeps the Lua scripts of the whole cluster.",
			Syntax: "(LOAD <script> | EXISTS <sha1>... | FLUSH [ASYNC | SYNC] | KILL)",
			Subcommands: []*command.Command{
				{Name: "load", Arity: 3, Run: l.load},
				{Name: "exists", Arity: -3, Run: l.exists},
				{Name: "flush", Arity: -2, Run: l.flush},
				{Name: "kill", Arity: 2, Run: kill},
			},
		},
	}
}

// evalCommand has no Frees: a limiter's script is a hit, which may count twice when a node is lost, but must not fail.
func evalCommand(name, syntax string, write bool, find func([]byte) (*Script, error)) *command.Command {
	return &command.Command{
		Name: name, Arity: -3, Needs: auth.Redis, Write: write, RunsOthers: true, Parse: parser(find),
		Syntax: syntax + " <numkeys> [<key>...] [<arg>...]", Summary: "Runs a Lua script on the keys of one slot.",
	}
}

func parser(find func([]byte) (*Script, error)) command.Handler {
	return func(c *command.Call) error {
		if err := parseKeys(c); err != nil {
			return err
		}
		s, err := find(c.Args[1])
		if err == nil {
			c.Run, c.Roams = s.handler, s.resets && c.DB == 0
		}
		return err
	}
}

func parseKeys(c *command.Call) error {
	count, ok := command.ParseInt(c.Args[2])
	switch {
	case !ok:
		return command.ErrNotInteger
	case count > int64(len(c.Args)-3):
		return errors.New("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return errors.New("ERR Number of keys can't be negative")
	case count == 0:
		c.Slot, c.NoMoved = command.DatabaseSlot(c.DB), true // it has no slot that MOVED could name
		return nil
	}
	return c.Locate(command.KeyRange{First: 3, Last: 2 + int(count), Step: 1})
}

func (l *Library) find(sha []byte) (*Script, error) {
	id, ok := ParseID(sha)
	if !ok {
		return nil, errNoScript
	}
	if s := l.cache.Get(id); s != nil {
		return s, nil
	}
	if l.cluster.Loading() {
		return nil, command.ErrLoading
	}
	return l.fetch(id)
}

// fetch takes the first good answer, so that a silent peer does not hold it up.
func (l *Library) fetch(id ID) (*Script, error) {
	ctx, cancel := context.WithTimeout(context.Background(), replication.AskTimeout)
	defer cancel()
	peers := l.cluster.View().Peers
	sources := make(chan []byte, len(peers))
	for _, peer := range peers {
		go func() {
			source, _ := l.cluster.Ask(ctx, peer, findScriptTopic, id[:]) // any failure is a peer without it
			sources <- source
		}()
	}
	for range peers {
		if source := <-sources; source != nil && IDOf(source) == id {
			return l.cache.Add(source, true)
		}
	}
	return nil, errNoScript
}

func (l *Library) exists(c *command.Call) error {
	c.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		_, err := l.find(sha)
		c.Bool(err == nil)
	}
	return nil
}

func (l *Library) load(c *command.Call) error {
	s, err := l.cache.Add(c.Args[2], true)
	if err != nil {
		return err
	}
	l.cluster.AskAll(loadScriptTopic, c.Args[2])
	c.Bulk(s.ID[:])
	return nil
}

func (l *Library) flush(c *command.Call) error {
	if !command.IsFlushMode(c.Args[2:]) {
		return errors.New("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	l.cache.Flush()
	l.cluster.AskAll(flushScriptsTopic, nil)
	return command.ReplyOK(c)
}

// kill finds nothing to do, as a script ends by itself long before anyone could kill it.
func kill(*command.Call) error {
	return errors.New("NOTBUSY No scripts in execution right now.") //nolint:staticcheck // Redis's words
}

// Serve makes the library answer its peers. Call it before the cluster starts.
func (l *Library) Serve(cluster *replication.Cluster) {
	l.cluster = cluster
	l.cluster.Handle(loadScriptTopic, func(_ *replication.Peer, source []byte) ([]byte, error) {
		_, err := l.cache.Add(source, true)
		return nil, err
	})
	l.cluster.Handle(findScriptTopic, func(_ *replication.Peer, sha []byte) ([]byte, error) {
		id, _ := ParseID(sha)
		if s := l.cache.Get(id); s != nil {
			return []byte(s.Source), nil
		}
		return nil, errNoScript
	})
	l.cluster.Handle(flushScriptsTopic, func(*replication.Peer, []byte) ([]byte, error) {
		l.cache.Flush()
		return nil, nil
	})
}
