package command

import (
	"strings"
	"testing"
)

func TestUnknownNamesAreSafeToLogAndBounded(t *testing.T) {
	u := NewTable(nil).Unknown
	for word, want := range map[string]string{"ZADD": "zadd", "no\r\nsuch": otherName, "": otherName} {
		if name, _, _ := u.add([]byte(word)); name != want {
			t.Errorf("%q is counted as %q, want %q", word, name, want)
		}
	}
	for i := range 20 * 26 {
		u.add([]byte(strings.Repeat(string(rune('a'+i%26)), 1+i/26)))
	}
	if name, count, _ := u.add([]byte("zadd")); len(u.counts) != maxUnknownNames || name != "zadd" || count != 2 {
		t.Errorf("%d names are kept, and ZADD counts %d as %q", len(u.counts), count, name)
	}
}
