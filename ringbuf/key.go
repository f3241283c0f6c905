package ringbuf

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// MaxNameBytes bounds a user or a service as a client gives it. A Key has room for op.MaxKeyBytes of each.
const MaxNameBytes = 512

// Kind separates the key spaces of a table. The numbers are stored.
type Kind uint8

// The kinds of key.
const (
	Counted      Kind = iota // the counts of a user and service
	Shadow                   // the same, for a rule on trial
	Value                    // a Redis value
	Policy                   // the counts of a policy's subject
	PolicyShadow             // the same, for a rule on trial
	Receipt                  // of a call that has an id
	Tenant                   // the tenants of a count that is shared fairly
	kinds        = 8
)

// A Key names a record. It borrows its bytes; the table copies what it keeps.
type Key struct {
	User, Service []byte
	Kind          Kind
	hash          uint64
}

// IsApart reports whether a value's service starts with the number of a database other than 0. A SHA-256 may follow.
func IsApart(service []byte) bool { return len(service)%sha256.Size != 0 }

// Hash is the same for a user and service of any kind, for the life of the table.
func (k *Key) Hash() uint64 { return k.hash }

// Key makes a key for this table.
func (t *Table) Key(kind Kind, user, service []byte) (key Key) {
	key.Set(t, kind, user, service)
	return key
}

// Set is Table.Key in place, which spares a hot path the copy.
func (k *Key) Set(t *Table, kind Kind, user, service []byte) {
	k.User, k.Service, k.Kind = user, service, kind
	k.hash = t.hash(user, service)
}

// hash is seeded at start-up, so clients cannot aim names at one bucket. The rotation keeps equal names from cancelling.
func (t *Table) hash(user, service []byte) uint64 {
	return (maphash.Bytes(t.seed, user) ^ bits.RotateLeft64(maphash.Bytes(t.seed, service), 21)) & t.hashMask
}

// StartsWith compares the usual short name as two words, which is quicker than a call. data is no shorter than name.
func StartsWith(data, name []byte) bool {
	le := binary.LittleEndian
	switch n := len(name); {
	case n > 16 || n < 4:
		return string(data[:n]) == string(name)
	case n >= 8:
		return le.Uint64(data) == le.Uint64(name) && le.Uint64(data[n-8:n]) == le.Uint64(name[n-8:n])
	default:
		return le.Uint32(data) == le.Uint32(name) && le.Uint32(data[n-4:n]) == le.Uint32(name[n-4:n])
	}
}
