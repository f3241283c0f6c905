package ringbuf

import (
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// An Entry is one thing in a record: a window, a bucket, a value. Its payload follows it, and belongs to its type.
// A pointer to one is good until the record next gains, loses or resizes an entry.
//
// The bits of its word, from the top: deadline (44), payload size (11), type (4), worth (2), mark, on heap, more.
type Entry struct {
	word uint64
	id   uint32
	dot  shortDot
}

const (
	entryBytes = 16

	moreBit       = 1 << 0 // another entry follows
	onHeapBit     = 1 << 1 // the payload is the number of a heap cell
	markBit       = 1 << 2
	worthShift    = 3
	worthMask     = 0b11
	typeShift     = 5
	typeMask      = (op.Types - 1) << typeShift
	sizeShift     = 9
	sizeMask      = 1<<11 - 1
	deadlineShift = 20
)

var _ = [1]struct{}{}[unsafe.Sizeof(Entry{})-entryBytes]

// A Worth says how long an entry holds out at the memory cap.
type Worth uint8

// The worths, from the first to go.
const (
	Light Worth = iota
	Busy        // used often, against a limit that only the client knows
	Heavy       // half of its limit is used
	Vital       // it has denied a call, holds a call in flight, or marks a reset
)

// WorthOf is the worth of a count that has not denied a call.
func WorthOf(used, most int64) Worth {
	if 2*used >= most {
		return Heavy
	}
	return Light
}

// Type says which package owns the entry.
func (e *Entry) Type() op.Type { return op.Type(e.word >> typeShift % op.Types) }

// ID tells the entries of one type apart, as a window's length does.
func (e *Entry) ID() uint32 { return e.id }

// Is reports whether the entry has this type and id.
func (e *Entry) Is(t op.Type, id uint32) bool { return e.id == id && e.Type() == t }

// DeadlineMs is when the entry expires.
func (e *Entry) DeadlineMs() int64 { return int64(e.word >> deadlineShift) }

// IsMark reports whether the entry counts nothing, and is kept only so that an older copy cannot bring its count back.
func (e *Entry) IsMark() bool { return e.word&markBit != 0 }

// Worth is the entry's worth at the memory cap.
func (e *Entry) Worth() Worth { return Worth(e.word >> worthShift & worthMask) }

// SetWorth goes with a change that the caller journals.
func (e *Entry) SetWorth(w Worth) { e.word = e.word&^(worthMask<<worthShift) | uint64(w)<<worthShift }

// Rate is SetWorth for a charge, which does not make a vital entry any less so.
func (e *Entry) Rate(w Worth) {
	if e.Worth() != Vital {
		e.SetWorth(w)
	}
}

// Next is the record's next entry, live or not, or nil.
func (e *Entry) Next() *Entry {
	if e.word&moreBit == 0 {
		return nil
	}
	return (*Entry)(unsafe.Add(unsafe.Pointer(e), entryBytes+e.size()))
}

func (e *Entry) size() int        { return int(e.word >> sizeShift & sizeMask) }
func (e *Entry) setSize(size int) { e.word = e.word&^(sizeMask<<sizeShift) | uint64(size)<<sizeShift }
func (e *Entry) onHeap() bool     { return e.word&onHeapBit != 0 }

func (e *Entry) inline() []byte {
	return (*[sizeMask]byte)(unsafe.Add(unsafe.Pointer(e), entryBytes))[:e.size():e.size()]
}

// A Type is what the table needs to copy, merge and evict the entries of one package.
// Marks of a type that is not Parted have no payload, and the table deals with them itself.
type Type struct {
	// Parted is for a count that is a sum: it has an entry, called a part, for each origin that has added to it.
	// Otherwise a type and id name one entry, and a copy that has seen the other's last write replaces it.
	Parted bool
	// Packing, if set, keeps the parts in one entry instead.
	Packing *Packing
	// Joins is for an entry that is not Parted, and whose copies are always joined all the same.
	Joins bool
	// ByRule reports whether a rule has charged a part, and not only callers' own limits. A Parted type needs it.
	ByRule func(r Record, e *Entry) bool
	// Revives is for an entry that is built up by changes, any of which may put its deadline off. Apply gets even the ops
	// that have expired, as a later one in the same log may need them.
	Revives bool
	// Upgrade, if set, rewrites an op that an earlier release wrote. It leaves one that it cannot read as it is.
	Upgrade func(o *op.Op)
	// Valid checks the body of a Put or a Change.
	Valid func(o *op.Op) bool
	// Export appends the body of a Put.
	Export func(body []byte, r Record, e *Entry) []byte
	// Apply carries out a valid Put or Change from another copy, through Record.Accept.
	Apply func(r *Record, o *op.Op)
	// Join merges another copy's Put into an entry when neither is known to be newer, or the type is Parted. It
	// reports whether it changed the entry, which it does not journal. Joining must survive repeats and any order.
	Join func(r *Record, e *Entry, theirs *op.Op, theyHaveSeen *History) (changed bool)
	// Lacks, if set, reports whether the newer of an entry and a Put, neither a mark, is only a fragment of what the
	// older has. They are then joined.
	Lacks func(r *Record, e *Entry, theirs *op.Op, theirsIsNewer bool) bool
	// Mend, if set, runs at the end of a merge on each entry, even one that the other copy lacks. It may change any
	// record of the shard, and journals what it does.
	Mend func(s *Shard, key *Key)
	// WasReset reports whether a reset of an entry has taken away hits of a Put. A Parted type needs it.
	WasReset func(r Record, e *Entry, theirs *op.Op) bool
	// Use describes an entry for eviction.
	Use func(r Record, e *Entry) Use
}

// A Use is what eviction knows of an entry beside its worth.
type Use struct {
	LastMs int64 // when it was last used
	SpanMs int64 // how long a use counts
	Amount int64 // how much it counts now

	// The rest is for an entry that somebody is billed by.
	Calls uint32 // that it stands for; 0 if it is not such an entry
	Kept  bool   // it is never evicted
	EndMs int64  // of the calendar period whose export lacks it if it goes
}

var types [op.Types]Type

// Register makes a type known to every table. The type's package calls it from init.
func Register(t op.Type, definition Type) { types[t] = definition }

// erased reports whether the entry is a mark that has no payload.
func (e *Entry) erased() bool { return e.IsMark() && !types[e.Type()].Parted }
