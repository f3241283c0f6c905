package tally

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func TestAFloodOfStrangersLeavesARegularRemembered(t *testing.T) {
	d, table := new(LastDenials), newFixture(t, 0).table
	deny := func(user string, call []byte, at time.Duration) {
		var r Recorder
		r.Remember(new(table.Key(ringbuf.Counted, []byte(user), []byte("s"))), call)
		d.add(&r.lasts, at)
	}
	deny("regular", []byte("first"), 0)
	deny("regular", []byte("last"), time.Second)
	long := bytes.Repeat([]byte("x"), 1000)
	for i := range 300_000 {
		deny(fmt.Sprint("stranger", i), long[:i%len(long)], time.Second+time.Duration(i)*time.Millisecond)
	}
	if got := d.of([]byte("regular"), time.Hour); len(got) != 1 || string(got[0].Call) != "last" || got[0].Ago != time.Hour-time.Second {
		t.Errorf("after the flood: %v", got)
	}
	if got := d.of([]byte("regular"), 24*time.Hour+time.Second); len(got) > 0 {
		t.Errorf("after a day: %v", got)
	}
	held := 0
	for bucket := range d.texts {
		for _, text := range d.texts[bucket] {
			held += cap(text.text)
		}
	}
	if most := denialBuckets*denialWays*ownBytes + spareBytes; held > most {
		t.Errorf("calls take %d bytes, over %d", held, most)
	}
}

func TestNamesAreQuotedOnlyWhereTheyWouldMislead(t *testing.T) {
	for name, want := range map[Name]string{
		"山田\u3000太郎": "山田\u3000太郎", "می\u200cرود": "می\u200cرود", "a b": "a b", "a\u200d": `"a\u200d"`, `"alice"`: `"\"alice\""`,
	} {
		if name.String() != want || ParseName(want) != name {
			t.Errorf("%q shows as %s, want %s", string(name), name, want)
		}
	}
	if got := ParseName(`"alice"`); got != `"alice"` {
		t.Errorf("a name in real quotes became %s", got)
	}
}
