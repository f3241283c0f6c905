package ringbuf

import (
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A block is the memory of one record. Only classBytes[class] of it exist.
//
//	| next | label | user | service | entry, payload | entry, payload | ... | spare room |
//	   4       4                       16                16
//
// The label's bits, from the top: tag (5), kind (3), user length (10), service length (10), class (4).
// The tag is a piece of the key's hash, which lets the Warmer tell neighbours apart without reading their names.
type block struct {
	next  ref // in the bucket's chain
	label uint32
	body  [maxBodyBytes]byte
}

const (
	blockBytes   = 8 // before the body
	maxBodyBytes = pageBytes - blockBytes

	classMask    = 1<<serviceShift - 1
	serviceShift = 4
	userShift    = 14
	kindShift    = 24
	tagShift     = 27
)

var _ = [1]struct{}{}[unsafe.Offsetof(block{}.body)-blockBytes]

// classBytes are the sizes that a block can have. With a key of 18 bytes, 48 holds one hit, and 256, 448 and 896 hold
// full rings whose slots take two, four and eight bytes.
var classBytes = [...]int{48, 64, 96, 128, 160, 192, 256, 448, 576, 896, 1184, 1792, pageBytes}

// labelOf is the label of a key's block, but for the class.
func labelOf(key *Key) uint32 {
	tag := uint32(key.hash >> (32 + tagShift))
	return tag<<tagShift | uint32(key.Kind)<<kindShift | uint32(len(key.User))<<userShift | uint32(len(key.Service))<<serviceShift
}

func (b *block) class() int      { return int(b.label & classMask) }
func (b *block) userBytes() int  { return int(b.label >> userShift & op.MaxKeyBytes) }
func (b *block) keyBytes() int   { return b.userBytes() + int(b.label>>serviceShift&op.MaxKeyBytes) }
func (b *block) kind() Kind      { return Kind(b.label >> kindShift % kinds) }
func (b *block) user() []byte    { return b.body[:b.userBytes()] }
func (b *block) service() []byte { return b.body[b.userBytes():b.keyBytes()] }
func (b *block) bodyBytes() int  { return classBytes[b.class()] - blockBytes }

// head is the first entry, unless the block is spilled.
func (b *block) head() *Entry {
	return (*Entry)(unsafe.Add(unsafe.Pointer(b), blockBytes+b.keyBytes()))
}

func (b *block) has(key *Key, label uint32) bool {
	return b.label&^classMask == label && StartsWith(b.body[:], key.User) && StartsWith(b.body[len(key.User):], key.Service)
}
