package rules

import "fmt"

// Room is the memory, in bytes, that a node may spend on its rules and on changing them. Zero means no bound.
type Room int64

// peakFactor is the memory that a change takes, for each byte of its entries or of the table's: the upload or the file's text, the
// old and the new table, the difference, the copies for the disk and for peers, and their garbage.
const peakFactor = 12

const mb = 1 << 20

// Check says why entries of a size do not fit.
func (r Room) Check(entryBytes int) error {
	if r == 0 || int64(entryBytes)*peakFactor <= int64(r) {
		return nil
	}
	return fmt.Errorf("the rules, members and profiles would need more than the %d MB of memory that this node has for them; "+
		"give it more memory, or raise --maxmemory-rules", r/mb)
}

// Admit says why a change does not fit. One that does not make the table larger always does.
func (r Room) Admit(t *Table, change Batch) error {
	before := t.Bytes() - t.DeletedBytes()
	if r.Check(before+len(change)) == nil {
		return nil
	}
	after := before
	for record := range change.records() {
		if held := t.shards[shardOf(nameOf(record.subject()).hash)].held(record); held != nil && !held.deleted() {
			after -= len(held)
		}
		if !record.deleted() {
			after += len(record)
		}
	}
	if after <= before {
		return nil
	}
	return r.Check(after)
}
