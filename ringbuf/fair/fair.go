// Package fair divides a window among its tenants.
//
// The shared count is an ordinary window, which alone keeps the limit. Each tenant has an ordinary window too, in a
// record of its own in the same slot, so settling, undoing, copying and merging need nothing new. This package only
// says how much a tenant's window may hold:
//
//   - While no call was denied in the last window, the whole limit.
//   - Ten times a window, the limit is divided by weighted max-min fairness. A tenant wants what it holds.
//   - One that is denied is hungry for a window and a half, which outlasts any wait that it was given. It wants
//     everything until it is next charged, and then twice what it holds. So attempts count for nothing, and a light
//     tenant's one denial leaves little idle.
//   - Shares end after a window in which the limit had room for all that was held and all that was denied.
//
// Only a call that is charged or denied changes a share, and it does so after its own answer.
package fair

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// MaxTenants bounds the tenants that one window is divided among. A further one is held to the share that its weight
// gives, but no room is kept for it until another has left.
const MaxTenants = 4096

const divisionsPerWindow = 10

// A key of kind Tenant has the User of its count, and so its slot. Its Service starts with a hash of the rest of the
// count's key, which alone names the rosters. A tenant's goes on with a hash of its name, which no other can aim at.
const (
	countBytes  = 8
	tenantBytes = countBytes + 8
)

func appendCountID(dst []byte, count *ringbuf.Key) []byte {
	return binary.LittleEndian.AppendUint64(dst, xxhash.Sum64(count.Service)+uint64(count.Kind))
}

// AppendKey returns the key of a tenant's windows in a count. It borrows from the count's, and from buffer.
func AppendKey(buffer []byte, table *ringbuf.Table, count *ringbuf.Key, tenant []byte) (key ringbuf.Key, grown []byte) {
	sum := sha256.Sum256(tenant)
	buffer = append(appendCountID(buffer, count), sum[:tenantBytes-countBytes]...)
	return table.Key(ringbuf.Tenant, count.User, buffer[len(buffer)-tenantBytes:]), buffer
}

// IsTenant reports whether a key is one from AppendKey.
func IsTenant(key *ringbuf.Key) bool {
	return key.Kind == ringbuf.Tenant && len(key.Service) == tenantBytes
}

// IsTenantOf reports whether a key is one that AppendKey gave for a count.
func IsTenantOf(key, count *ringbuf.Key) bool {
	var id [countBytes]byte
	return IsTenant(key) && bytes.Equal(key.User, count.User) && bytes.HasPrefix(key.Service, appendCountID(id[:0], count))
}

// Keys returns those of all that a count has here: its tenants', and last its rosters'.
func Keys(s *ringbuf.Shard, count *ringbuf.Key) (keys []ringbuf.Key) {
	rosters := s.Table().Key(ringbuf.Tenant, count.User, appendCountID(nil, count))
	r := s.Open(&rosters)
	for e := range r.Entries() {
		if e.Type() == op.Roster && !e.IsMark() {
			for _, t := range rosterOf(&r, e).tenants() {
				keys = append(keys, tenantKey(nil, s, &rosters, t.id))
			}
		}
	}
	return append(keys, rosters)
}

func tenantKey(room []byte, s *ringbuf.Shard, rosters *ringbuf.Key, id uint64) ringbuf.Key {
	return s.Table().Key(ringbuf.Tenant, rosters.User, binary.LittleEndian.AppendUint64(append(room, rosters.Service...), id))
}

// A Claim is one tenant's on one window.
type Claim struct {
	Key    *ringbuf.Key // from AppendKey
	Window window.Count
	Limit  int64 // above 0
	Weight uint32
}

func (c *Claim) id() uint64 { return binary.LittleEndian.Uint64(c.Key.Service[countBytes:]) }

func (c *Claim) windowMs() int64 { return int64(c.Window.WindowMs) }

func (c *Claim) rostersKey(s *ringbuf.Shard) ringbuf.Key {
	return s.Table().Key(ringbuf.Tenant, c.Key.User, c.Key.Service[:countBytes])
}

func (c *Claim) rosterID() uint32 {
	if c.Window.Type == op.CallWindow {
		return ^c.Window.WindowMs
	}
	return c.Window.WindowMs
}

// Share is how much the tenant may hold now, from 1 to the limit.
func (c *Claim) Share(s *ringbuf.Shard) int64 {
	key := c.rostersKey(s)
	r := s.Open(&key)
	e := r.Find(op.Roster, c.rosterID())
	if e == nil || rosterOf(&r, e).scarceUntilMs <= s.Now() {
		return c.Limit
	}
	list := rosterOf(&r, e)
	share := int64(list.level*float64(c.Weight)) + 1
	if t := list.find(c.id()); t != nil && t.share > 0 && t.weight == c.Weight {
		share = t.share
	}
	return min(share, c.Limit)
}

// Needs is how much of a share must be free for an amount to pass. It is half, so that calls of any size fill a share
// on average. A tenant that holds nothing always passes.
func Needs(amount, share int64) int64 { return min((amount+1)/2, share) }

// Note records that the tenant was charged an amount above 0, or that the window or its share denied it that.
// It changes a record of the shard.
func (c *Claim) Note(s *ringbuf.Shard, amount int64, denied bool) {
	key, now := c.rostersKey(s), s.Now()
	r := s.Open(&key)
	e := r.Find(op.Roster, c.rosterID())
	if e == nil {
		e, _ = r.Write(op.Roster, c.rosterID(), rosterBytes(1), rosterBytes(1))
		*rosterOf(&r, e) = roster{}
		r.SetDeadline(e, now+1)
	}
	e, t, isNew := enrol(&r, e, c.id())
	list := rosterOf(&r, e)
	due := now >= list.dividedMs+max(c.windowMs()/divisionsPerWindow, 1) || c.Limit > list.limit
	list.nextLimit = max(list.nextLimit, c.Limit)
	// A tenant that an override holds to less than the others would only leave idle what was kept for it.
	t.cost, t.waits = max(amount, 1), denied && (c.Limit >= list.limit || due && c.Limit == list.nextLimit)
	if t.waits {
		if list.scarceUntilMs <= now {
			due, list.denied, list.deniedSinceMs = true, 0, now
		}
		list.denied += amount
		list.scarceUntilMs, t.hungryUntilMs = now+c.windowMs(), now+c.windowMs()*3/2
	}
	if t.weight != c.Weight {
		t.weight, t.share = c.Weight, 0
	}
	t.leavesMs = max(t.hungryUntilMs, now+c.windowMs())
	switch {
	case due:
		list.divide(s, &key, c.Window)
		r.SetDeadline(e, now+2*c.windowMs())
		e.SetWorth(ringbuf.Heavy)
		r.Touch(e)
		r.NotePut(e)
	case isNew:
		noteTenant(&r, e, t)
	}
}
