package node

import (
	"math/bits"
	"strings"
	"sync"
)

const (
	// maxUnknownNames bounds the names counted apart. The rest, and those that could be no command's, count as otherName.
	maxUnknownNames     = 48
	maxUnknownNameBytes = 32
	otherName           = "(other)"
)

// unknownCommands counts what clients and scripts ask for in vain. Several limiter libraries take that error to mean "allow".
type unknownCommands struct {
	mu     sync.Mutex
	counts map[string]uint64
}

func (u *unknownCommands) add(word []byte) (name string, count uint64) {
	name = strings.ToLower(string(word[:min(len(word), maxUnknownNameBytes)]))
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

// NoteUnknown counts an unknown command, and logs it ever more rarely. The sender is a client's address, or a script.
func (n *Node) NoteUnknown(word []byte, sender string) {
	if name, count := n.unknown.add(word); bits.OnesCount64(count) == 1 {
		n.Config.Log.Warn("a client sent an unknown command", "command", name, "times", count, "client", sender)
	}
}

// UnknownCommands is how many have been noted.
func (n *Node) UnknownCommands() (total uint64) {
	n.unknown.mu.Lock()
	defer n.unknown.mu.Unlock()
	for _, count := range n.unknown.counts {
		total += count
	}
	return total
}
