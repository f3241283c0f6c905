// Package ring maps a key to a slot, a slot to a partition, and a partition to
// the members that should hold it.
//
// Everything here is a pure function, in integer arithmetic, so that all nodes
// work out the same answer without talking to each other. Nodes of different
// releases must agree too: the results are pinned by tests.
package ring

import "bytes"

const (
	// Slots is the number of hash slots, as in Redis Cluster.
	Slots = 16384
	// Partitions is the number of units that are placed, copied and handed off.
	Partitions = 1024
)

// PartitionOf returns the partition of a slot. Each has 16 consecutive slots.
func PartitionOf(slot int) int { return int(uint(slot) / (Slots / Partitions)) }

// FirstSlot returns the lowest slot of a partition.
func FirstSlot(partition int) int { return partition * (Slots / Partitions) }

// Slot returns the Redis Cluster hash slot of key. If the first '{' is followed
// by a '}' with something between them, only that tag is hashed.
func Slot(key []byte) int {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if n := bytes.IndexByte(key[open+1:], '}'); n > 0 {
			key = key[open+1:][:n]
		}
	}
	return int(crc16(key) % Slots)
}

// crcTables[n][b] is the CRC of the byte b followed by n zero bytes.
var crcTables = func() (t [16][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range t {
			for range 8 {
				crc = crc<<1 ^ crc>>15*polynomial
			}
			t[n][b] = crc
		}
	}
	return t
}()

// crc16 is CRC-16/XMODEM. It takes many bytes a step, because only the look-ups
// of a step's first two bytes have to wait for the step before.
func crc16(p []byte) (crc uint16) {
	t := &crcTables
	for ; len(p) >= 16; p = p[16:] {
		crc = t[13][p[2]] ^ t[12][p[3]] ^ t[11][p[4]] ^ t[10][p[5]] ^ t[9][p[6]] ^ t[8][p[7]] ^
			t[7][p[8]] ^ t[6][p[9]] ^ t[5][p[10]] ^ t[4][p[11]] ^ t[3][p[12]] ^ t[2][p[13]] ^
			t[1][p[14]] ^ t[0][p[15]] ^ t[15][p[0]^byte(crc>>8)] ^ t[14][p[1]^byte(crc)]
	}
	if len(p) >= 8 {
		crc = t[5][p[2]] ^ t[4][p[3]] ^ t[3][p[4]] ^ t[2][p[5]] ^ t[1][p[6]] ^ t[0][p[7]] ^ t[7][p[0]^byte(crc>>8)] ^ t[6][p[1]^byte(crc)]
		p = p[8:]
	}
	if len(p) >= 4 {
		crc, p = t[1][p[2]]^t[0][p[3]]^t[3][p[0]^byte(crc>>8)]^t[2][p[1]^byte(crc)], p[4:]
	}
	for _, b := range p {
		crc = crc<<8 ^ t[0][b^byte(crc>>8)]
	}
	return crc
}
