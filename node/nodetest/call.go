package nodetest

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
)

// client may do anything.
type client struct{}

func (client) Addr() string             { return "a test" }
func (client) Account() *budget.Account { return nil }

// Words cuts a command at its spaces. "_" is an empty word, and "~" a space within one.
func Words(line string) [][]byte {
	words := bytes.Fields([]byte(line))
	for i, word := range words {
		words[i] = bytes.ReplaceAll(bytes.TrimPrefix(word, []byte("_")), []byte("~"), []byte(" "))
	}
	return words
}

// A Conn runs commands as a connection would, with one batch for them all. It is for one goroutine at a time.
type Conn struct {
	node  *node.Node
	batch *node.Batch
}

// Connect returns a new connection to a node.
func Connect(n *node.Node) Conn {
	c := Conn{n, n.NewBatch()}
	c.batch.SetSender(client{}, nil)
	return c
}

// Send runs commands as one pipeline, and returns their replies as Texts does.
func (c Conn) Send(commands ...[][]byte) []string {
	var out []byte
	for _, args := range commands {
		switch row := c.node.Commands.Find(args[0]); {
		case !row.Accepts(len(args)):
			out = redcon.AppendError(c.batch.Run(out), command.WrongArity(row.Name).Error())
		case row.Keyed() && c.batch.AddUnlessRoaming(row, args):
		default:
			out = c.batch.RunNow(c.batch.Run(out), client{}, row, args)
		}
	}
	return Texts(c.batch.Run(out))
}

// Pipeline sends commands on a new connection. See Words for how to write them.
func Pipeline(n *node.Node, lines ...string) []string {
	var commands [][][]byte
	for _, line := range lines {
		commands = append(commands, Words(line))
	}
	return Connect(n).Send(commands...)
}

// Call is Pipeline for one command.
func Call(n *node.Node, line string) string { return Pipeline(n, line)[0] }

// Texts gives each of some RESP2 replies as one line, such as "[1 100 99 0 10000 10000]", "OK" or "ERR syntax error".
func Texts(replies []byte) (texts []string) {
	for len(replies) > 0 {
		size, reply := redcon.ReadNextRESP(replies)
		text := string(reply.Data)
		if reply.Type == redcon.Array {
			text = "[" + strings.Join(Texts(reply.Data), " ") + "]"
		}
		texts, replies = append(texts, text), replies[size:]
	}
	return texts
}

// Expect runs a script, which is lines of "command => reply", on each node in turn. The reply is a regular expression
// for the whole of what Call returns. Its outer brackets are left out, and H stands for an hour or a little under.
func Expect(t testing.TB, script string, nodes ...*node.Node) {
	t.Helper()
	hour := regexp.MustCompile(`\bH\b`)
	for i, line := range strings.Split(strings.TrimSpace(script), "\n") {
		sent, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		pattern := `^\[?(` + hour.ReplaceAllString(want, `(3600000|35\d{5})`) + `)\]?$`
		if got := Call(nodes[i%len(nodes)], sent); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s\n got %s\nwant %s", sent, got, want)
		}
	}
}

// StartCluster starts nodes, and waits until they have shared out the partitions.
func StartCluster(t testing.TB, size int) []*node.Node {
	t.Helper()
	first, _ := Start(t)
	nodes := []*node.Node{first}
	for len(nodes) < size {
		n, _ := Start(t, first.Cluster.Addr)
		nodes = append(nodes, n)
	}
	Await(t, "the cluster to settle", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node.Node) bool {
			return len(n.Cluster.View().Peers) < size-1 || !n.Cluster.Status().Settled
		})
	})
	return nodes
}
