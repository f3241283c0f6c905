package journal

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Format 1 did not record which writes a node had seen (see rules.Seen), so its entries all get one origin.
const (
	// OldOrigin is the origin of entries from format 1.
	OldOrigin = 0
	// OldEndOrigin has no entries. Its mark is the time of the newest entry from format 1.
	OldEndOrigin = 1
)

var (
	le         = binary.LittleEndian
	errFormat1 = errors.New("malformed rule data")
)

// readFormat1 converts entries that have only sliding windows, and no policy or address:
//
//	shape:1 deleted:1 len(subject):2 len(service):2 len(value):2
//	subject   the user or the group
//	service
//	value     max:4 window:4 for each limit, or a member's group
//	stamp     time:8 origin:4
//	until:8   overrides only
func readFormat1(data []byte) (all rules.Batch, err error) {
	for len(data) > 0 {
		c := cursor{rest: data}
		e, time := c.entry()
		if c.short || e.Kind > rules.Member {
			return nil, errFormat1
		}
		if err := e.Validate(); err != nil {
			return nil, fmt.Errorf("%w: %w", errFormat1, err)
		}
		start := len(all)
		all.Add(e)
		all[start:].Stamp(rules.Stamp{Time: time, Origin: OldOrigin})
		data = c.rest
	}
	if newest := all.Newest(); newest > 0 {
		all = rules.Append(all, rules.Mark(rules.Stamp{Time: newest, Origin: OldEndOrigin}))
	}
	return all, nil
}

type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n uint16) (taken []byte) {
	if int(n) > len(c.rest) {
		c.short = true
		return make([]byte, n)
	}
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

func (c *cursor) entry() (e rules.Entry, time uint64) {
	const scopes, userScopes = 6, 2 // a shape is kind*scopes + scope, and the first two scopes name a user
	header := c.take(8)
	subject := string(c.take(le.Uint16(header[2:])))
	e.Kind, e.Deleted, e.Service = rules.Kind(header[0]/scopes), header[1] != 0, string(c.take(le.Uint16(header[4:])))
	if header[0]%scopes < userScopes {
		e.User = subject
	} else {
		e.Group = subject
	}
	value := c.take(le.Uint16(header[6:]))
	if e.Kind == rules.Member {
		e.MemberOf, value = string(value), nil
	}
	for ; len(value) >= 8; value = value[8:] {
		e.Limits = append(e.Limits, limit.Limit{Max: int64(le.Uint32(value)), WindowMs: le.Uint32(value[4:])})
	}
	time = le.Uint64(c.take(12))
	if e.Kind == rules.Override {
		e.UntilMs = int64(le.Uint64(c.take(8)))
	}
	return e, time
}
