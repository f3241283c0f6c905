package resp

import (
	"math/bits"
	"strings"
	"sync"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/values"
)

const (
	// maxUnknownNames bounds the names counted apart. The rest, and those that could be no command's, count as otherName.
	maxUnknownNames = 48
	otherName       = "(other)"
	quotedArgs      = 3
)

// unknownCommands counts what clients ask for in vain. Several limiter libraries take that error to mean "allow".
type unknownCommands struct {
	mu     sync.Mutex
	counts map[string]uint64
}

func (u *unknownCommands) add(word []byte) (name string, count uint64) {
	name = string(lower(nil, word))
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts == nil {
		u.counts = map[string]uint64{}
	}
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz._-") != "" || u.counts[name] == 0 && len(u.counts) >= maxUnknownNames {
		name = otherName
	}
	u.counts[name]++
	return name, u.counts[name]
}

func (u *unknownCommands) total() (total uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, count := range u.counts {
		total += count
	}
	return total
}

// unknownCommand returns the error, in the words that clients' fallbacks look for.
func (c *conn) unknownCommand(args [][]byte) string {
	if name, count := c.server.unknown.add(args[0]); bits.OnesCount64(count) == 1 {
		c.server.Log.Warn("a client sent an unknown command", "command", name, "times", count, "client", c.addr())
	}
	problem := "ERR unknown command " + node.Quote(args[0]) + ", with args beginning with: "
	for _, arg := range args[1:min(len(args), 1+quotedArgs)] {
		problem += node.Quote(arg) + " "
	}
	return problem + values.LeftOut
}
