package limit

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A receipt is what a call with an id leaves in a slot, in a record of its own.
//
// Copies of a partition that are apart may each run the call, settle it or undo it. So a receipt has a run for each
// origin that has charged the call, and copies always join. Only the first run counts; see reconcile.
type receipt struct {
	untilMs     int64
	generation  uint64 // how often the id has been used again after a settlement
	fingerprint uint64 // 0 until the call itself has come
	billed      bool   // the call has a calendar count in some slot
	settled     bool
	settledAtMs int64
	final       Final
	undone      []uint32 // the latest attempts that another slot has denied
	runs        []run    // by compareRuns
}

// A run is one origin's charge of a call.
type run struct {
	origin      uint64
	number      uint64 // of the origin's runs; a later one takes the place of one that was withdrawn
	use         uint32
	state       runState
	chargedAtMs int64
	// attempts are those that rely on the charge, and may yet be undone. With none, the run stands for good.
	attempts []uint32
	applied  terms  // under which its windows and buckets now stand
	lines    []line // for its calendar counts

	note, rows, ledger []byte
}

type runState uint8

const (
	admitted  runState = iota
	forced             // the call was denied, and only its pairs with Force keep their charges
	withdrawn          // the call was denied, and keeps nothing
	presumed           // a settlement has come first, so the call is on its way or was charged out of reach
	runStates
)

const (
	// maxAttempts bounds the attempts of a run, past which it stands for good, and those that a receipt knows as undone.
	maxAttempts = 8
	// maxListed is more runs, lines or counts than a body has room for.
	maxListed = op.MaxBodyBytes
)

func compareRuns(a, b run) int {
	return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(a.origin, b.origin))
}

// isOpen reports whether the call has charged something, and may be repeated or settled.
func (t *receipt) isOpen() bool { return !t.settled && len(t.runs) > 0 && t.runs[0].state <= forced }

func (t *receipt) hasUse(use uint32) bool {
	return use != 0 && slices.ContainsFunc(t.runs, func(u run) bool { return u.use == use })
}

// find returns the place of an origin's presumed run, or of its real one, or -1.
func (t *receipt) find(origin uint64, isPresumed bool) int {
	return slices.IndexFunc(t.runs, func(u run) bool { return u.origin == origin && (u.state == presumed) == isPresumed })
}

// push adds an empty run, which keeps the buffers of any that was in its place before.
func (t *receipt) push() *run {
	t.runs = slices.Grow(t.runs, 1)[:len(t.runs)+1]
	u := &t.runs[len(t.runs)-1]
	attempts, lines := u.attempts[:0], u.lines[:0]
	*u = run{}
	u.attempts, u.lines, u.applied = attempts, lines, asCharged
	return u
}

// begin adds a run of an origin, in place of its withdrawn one.
func (t *receipt) begin(origin uint64, state runState) *run {
	number := uint64(0)
	if at := t.find(origin, state == presumed); at >= 0 {
		last := len(t.runs) - 1
		number, t.runs[at], t.runs[last] = t.runs[at].number+1, t.runs[last], t.runs[at]
		t.runs = t.runs[:last]
	}
	u := t.push()
	u.origin, u.number, u.state = origin, number, state
	return u
}

// restart makes the receipt that of a new call.
func (t *receipt) restart(generation uint64) {
	undone, runs := t.undone[:0], t.runs[:0]
	*t = receipt{}
	t.generation, t.final, t.undone, t.runs = generation, Unchanged, undone, runs
}

// A receipt's payload is also the body of a Put. Its first byte is 1 if it is open, and the next four are how long before
// its deadline the first run was charged. Other times lie before the deadline too, so that they shift with it.
const (
	receiptID          = 1
	receiptHeaderBytes = 5
)

func (t *receipt) append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(wire.AppendBool(dst, t.isOpen()), uint32(t.untilMs-t.runs[0].chargedAtMs))
	dst = wire.AppendBool(wire.AppendWord(wire.Append(dst, t.generation), t.fingerprint), t.billed)
	if dst = wire.AppendBool(dst, t.settled); t.settled {
		dst = t.final.append(wire.AppendInt(dst, t.untilMs-t.settledAtMs))
	}
	dst = appendAttempts(dst, t.undone)
	for i := range t.runs {
		dst = t.runs[i].append(dst, t.untilMs)
	}
	return dst
}

func (u *run) append(dst []byte, untilMs int64) []byte {
	dst = wire.Append(wire.AppendWord(dst, u.origin), u.number, uint64(u.use), uint64(u.state), uint64(u.applied.keeps), uint64(len(u.lines)))
	for i := range u.lines {
		dst = u.lines[i].append(dst, u.origin)
	}
	dst = appendAttempts(wire.AppendInt(u.applied.final.append(dst), untilMs-u.chargedAtMs), u.attempts)
	return wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(dst, u.note), u.rows), u.ledger)
}

// read borrows from the data, and reports whether that is a receipt.
func (t *receipt) read(data []byte, untilMs int64) (ok bool) {
	fields := wire.NewReader(data[min(receiptHeaderBytes, len(data)):])
	t.restart(fields.Uint())
	t.untilMs, t.fingerprint, t.billed, t.settled = untilMs, fields.Word(), fields.Bool(), fields.Bool()
	if t.settled {
		t.settledAtMs, t.final = untilMs-fields.Int(), readFinal(&fields)
	}
	t.undone = readAttempts(t.undone, &fields)
	for fields.More() {
		t.push().read(&fields, untilMs)
	}
	return fields.Err() == nil && len(t.runs) > 0
}

func (u *run) read(fields *wire.Reader, untilMs int64) {
	u.origin, u.number, u.use = fields.Word(), fields.Uint(), uint32(fields.Uint())
	u.state, u.applied.keeps = runState(fields.Below(int(runStates))), runState(fields.Below(int(presumed)))
	for left := fields.Below(maxListed); left > 0 && fields.Err() == nil; left-- {
		u.lines = append(u.lines, readLine(fields, u.origin))
	}
	u.applied.final, u.chargedAtMs = readFinal(fields), untilMs-fields.Int()
	u.attempts = readAttempts(u.attempts, fields)
	u.note, u.rows, u.ledger = fields.Bytes(), fields.Bytes(), fields.Bytes()
}

func appendAttempts(dst []byte, attempts []uint32) []byte {
	dst = wire.Append(dst, uint64(len(attempts)))
	for _, attempt := range attempts {
		dst = wire.Append(dst, uint64(attempt))
	}
	return dst
}

func readAttempts(attempts []uint32, fields *wire.Reader) []uint32 {
	for range fields.Below(maxAttempts + 1) {
		attempts = append(attempts, uint32(fields.Uint()))
	}
	return attempts
}

// loadReceipt reads a key's receipt into c.receipt, from a copy of its bytes. If there is none, that has no runs.
func (c *Call) loadReceipt(s *ringbuf.Shard, key *ringbuf.Key) (found bool) {
	c.record, c.open, c.owner = s.Open(key), -1, key.User
	e := c.record.Find(op.Receipt, receiptID)
	if e == nil {
		c.receipt.restart(0)
		return false
	}
	c.loaded = append(c.loaded[:0], c.record.Data(e)...)
	return c.receipt.read(c.loaded, e.DeadlineMs())
}

// storeReceipt writes c.receipt, and journals that.
func (c *Call) storeReceipt(s *ringbuf.Shard, key *ringbuf.Key) {
	c.record, c.open = s.Open(key), -1
	c.stored = c.receipt.append(c.stored[:0])
	c.record.NotePutOf(writeReceipt(&c.record, c.stored, c.receipt.untilMs), c.stored)
}

func writeReceipt(r *ringbuf.Record, data []byte, untilMs int64) *ringbuf.Entry {
	e, _ := r.Write(op.Receipt, receiptID, len(data), len(data))
	copy(r.Data(e), data)
	r.SetDeadline(e, untilMs)
	return e
}

// askCopy keeps the reply to a billed call back until a copy has what the shard knows of it. That goes for a repeat too,
// as the first reply may never have been released.
func (t *receipt) askCopy(s *ringbuf.Shard) {
	if t.billed {
		s.AskCopy()
	}
}
