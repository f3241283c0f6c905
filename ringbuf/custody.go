package ringbuf

// What a shard and the keeper of its copies tell each other.

// AskCopy says that the call in hand must not be answered until another copy has every write of the shard so far.
func (s *Shard) AskCopy() { s.copyAsked = true }

// TakeCopyAsked reports whether AskCopy was called since it last was.
func (s *Shard) TakeCopyAsked() (asked bool) {
	asked, s.copyAsked = s.copyAsked, false
	return asked
}

// A Doubt says what a shard may lack that another copy of its partition has.
type Doubt uint8

// The doubts, from the least.
const (
	Whole        Doubt = iota
	Apart              // a member is out of reach, and may be deciding for the partition too
	StartedEmpty       // and the shard began with nothing, so that member may have all that was counted before
)

// Doubt is what SetDoubt last said, and at least Apart once the table's trust has run out.
func (s *Shard) Doubt() Doubt {
	if s.now >= s.table.TrustedUntilMs() {
		return max(s.doubt, Apart)
	}
	return s.doubt
}

// SetDoubt is for the shard of a primary.
func (s *Shard) SetDoubt(d Doubt) { s.doubt = d }

// TrustedUntilMs is the earliest that another node may begin to decide for some partition without this one's knowledge.
func (t *Table) TrustedUntilMs() int64 { return t.trustedUntilMs.Load() }

// SetTrustedUntil needs no lock. A new table is trusted for good.
func (t *Table) SetTrustedUntil(ms int64) { t.trustedUntilMs.Store(ms) }
