package resp

import (
	"fmt"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	topSyntax      = "[COUNT <n>] [SERVICE <service>]"
	defaultTopRows = 10
)

func parseTop(args [][]byte) (node.Question, error) {
	q := node.Question{Top: defaultTopRows}
	for ; len(args) > 0; args = args[2:] {
		switch {
		case len(args) > 1 && ringbuf.IsKeyword(args[0], "count"):
			rows, err := limit.ParseCount(args[1])
			if err != nil || rows < 1 || rows > tally.MaxTop {
				return q, fmt.Errorf("COUNT %s must be from 1 to %d", node.Quote(args[1]), tally.MaxTop)
			}
			q.Top = int(rows)
		case len(args) > 1 && ringbuf.IsKeyword(args[0], "service"):
			if len(args[1]) == 0 || len(args[1]) > ringbuf.MaxNameBytes {
				return q, fmt.Errorf("SERVICE must be 1 to %d bytes", ringbuf.MaxNameBytes)
			}
			q.Service = tally.Name(args[1])
		default:
			return q, fmt.Errorf("syntax error at %s; write RATELIMIT.TOP %s", node.Quote(args[0]), topSyntax)
		}
	}
	return q, nil
}

func top(c *conn, args [][]byte) {
	q, err := parseTop(args[1:])
	if err != nil {
		c.fail("ERR " + err.Error())
		return
	}
	rows := c.server.Node.ClusterOverview(q).Top
	c.array(len(rows))
	for _, row := range rows {
		numbers := []int{int(row.Denied), int(row.Limit), int(row.WindowMs), int(row.RetryMs), row.SecondsAgo}
		c.array(2 + len(numbers))
		c.bulk(string(row.User), string(row.Service))
		for _, n := range numbers {
			c.integer(n)
		}
	}
}
