package manage_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// A client sends commands to a node in this process.
type client struct {
	t       *testing.T
	node    *node.Node
	account *budget.Account
	pieces  [][]byte
}

func start(t *testing.T) *client {
	n, _ := nodetest.Start(t)
	c := &client{t: t, node: n}
	c.account = n.Budget.Open(c)
	return c
}

func (c *client) Addr() string             { return "test" }
func (c *client) HeldBytes() int           { return 0 }
func (c *client) Account() *budget.Account { return c.account }
func (c *client) Evict(int64)              {}

func (c *client) Send(piece []byte) error {
	c.pieces = append(c.pieces, bytes.Clone(piece))
	return nil
}

func (c *client) do(line string) string {
	args := bytes.Fields([]byte(line))
	row := c.node.Commands.Find(args[0])
	if row.Keyed() {
		return string(c.node.DoEach(0, row, [][][]byte{args})[0])
	}
	c.pieces = nil
	rest := c.node.NewBatch().RunNow(nil, c, row, args)
	return string(bytes.Join(c.pieces, nil)) + string(rest)
}

var plainly = strings.NewReplacer("*6\r\n:", "[", "\r\n:", " ", "\r\n", "]")

// script sends each line and expects the start of its reply, in which a decision reads [1 100 99 0 10000 10000].
func (c *client) script(steps ...[2]string) {
	c.t.Helper()
	for _, step := range steps {
		if got := plainly.Replace(c.do(step[0])); !strings.HasPrefix(got, step[1]) {
			c.t.Fatalf("%s gave %s; want %s", step[0], got, step[1])
		}
	}
}

func TestAddressRulesComeFirst(t *testing.T) {
	t.Parallel()
	start(t).script([][2]string{
		{"RATELIMIT.RULE SET USER ip:203.0.113.0/24 LIMIT 0 1s", "-ERR user ip:203.0.113.0/24 is never the name"},
		{"RATELIMIT.RULE SET USER ip:203.0.113.9 UNLIMITED", "+OK"},
		{"RATELIMIT.RULE SET ADDRESS 203.0.113.0/24 LIMIT 0 1s", "+OK"},
		{"RATELIMIT.RULE SET ADDRESS 203.0.113.128/25 LIMIT 7 1s", "+OK"},
		{"RATELIMIT ip:203.0.113.9 s", "[0 0 0 -1 "},
		{"RATELIMIT ip:203.0.113.9 s LIMIT 9 1d", "[0 0 0 -1 "},
		{"RATELIMIT ip:203.0.113.200 s", "[1 7 6 "},
		{"RATELIMIT ip:203.0.113.200 s LIMIT 9 1d", "[1 9 8 "},
		{"RATELIMIT ip:203.0.114.1 s", "[1 100 99 "},
	}...)
}

func TestLongRepliesComeInPieces(t *testing.T) {
	t.Parallel()
	c := start(t)
	var users, listed, exported strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&users, " user%05d", i)
		fmt.Fprintf(&listed, "$9\r\nuser%05d\r\n", i)
		fmt.Fprintf(&exported, "    - user%05d\n", i)
	}
	c.script([2]string{"RATELIMIT.GROUP ADD g" + users.String(), ":20000"})
	file := "rules: []\ngroups:\n  g:\n" + exported.String()
	for line, want := range map[string]string{
		"RATELIMIT.GROUP LIST g": "*20000\r\n" + listed.String(),
		"RATELIMIT.RULE EXPORT":  fmt.Sprintf("$%d\r\n%s\r\n", len(file), file),
	} {
		if got := c.do(line); got != want || len(c.pieces) != len(want)/budget.PieceBytes || c.account.Turn() != 0 {
			t.Errorf("%s gave %.100q in %d pieces, and kept %d bytes", line, got, len(c.pieces), c.account.Turn())
		}
	}
}
