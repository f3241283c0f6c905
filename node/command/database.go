package command

import (
	"crypto/sha256"

	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// Databases is how many a client can select. Database 0 is spread over all slots, as in Redis Cluster. Whoever selects
// another expects a single Redis, so each of those lies whole in one slot, where any of its keys can be used together.
//
// A value's key has its name as the user. Its service is the number of the database, unless that is 0, and then the
// SHA-256 of a name that was too long to keep.
const Databases = 16

const partitionsPerDatabase = ring.Partitions / Databases

// DatabaseSlot is the slot of a database other than 0. It is part of what is stored.
func DatabaseSlot(db uint8) int { return int(db) * (ring.Slots / Databases) }

// DatabaseIn is the database that lies whole in a partition, or 0.
func DatabaseIn(partition int) uint8 {
	if partition%partitionsPerDatabase != 0 {
		return 0
	}
	return uint8(partition / partitionsPerDatabase)
}

// SlotOf is the slot of a value's key.
func (e *Env) SlotOf(name []byte) int {
	if e.DB != 0 {
		return DatabaseSlot(e.DB)
	}
	return ring.Slot(name)
}

// databaseNumbers lends each number as a slice.
var databaseNumbers = [Databases]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

// SetKey names a value in the table. A name that is too long for the table is kept as its digest: libraries build
// names from what their callers send, and many take an error to mean "allow".
func (e *Env) SetKey(key *ringbuf.Key, name []byte) {
	var service []byte
	if e.DB != 0 {
		service = databaseNumbers[e.DB:][:1:1]
	}
	if len(name) > ringbuf.MaxNameBytes {
		digest := sha256.Sum256(name)
		name, service = nil, append(service, digest[:]...)
	}
	key.Set(e.Table, ringbuf.Value, name, service)
}

// DatabaseOf is the database of a key. Counts belong to database 0.
func DatabaseOf(key *ringbuf.Key) uint8 {
	if key.Kind != ringbuf.Value || !ringbuf.IsApart(key.Service) {
		return 0
	}
	return key.Service[0]
}

// NameOf returns the name of a value's key, unless only its digest is known.
func NameOf(key *ringbuf.Key) (name []byte, ok bool) { return key.User, len(key.Service) < sha256.Size }
