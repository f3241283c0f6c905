package ringbuf

import (
	"errors"
	"testing"
)

func TestParseWindow(t *testing.T) {
	for text, want := range map[string]uint32{
		"10": 10_000, "1ms": 1, "500MS": 500, "10S": 10_000, "1m30s": 90_000, "1H": 3_600_000, "31d": MaxWindowMs, "1d1h1m1s1Ms": 90_061_001,
	} {
		if got, err := ParseWindow([]byte(text)); got != want || err != nil {
			t.Errorf("%s: %d, %v", text, got, err)
		}
	}
	for want, texts := range map[error][]string{
		errWindowForm:  {"", "s", "-1", "+1", "1.5s", "1 s", "1s1m", "1s1s", "1m30", "1w", "10sec"},
		errWindowRange: {"0", "0ms", "32d", "31d1ms", "10000000000", "99999999999999999999999d"},
		errWindowMonth: {"1M", "1h30M"},
	} {
		for _, text := range texts {
			if _, err := ParseWindow([]byte(text)); !errors.Is(err, want) {
				t.Errorf("%q: %v", text, err)
			}
		}
	}
}

func TestParseCount(t *testing.T) {
	for text, ok := range map[string]bool{"0": true, "4000000000": true, "4000000001": false, "": false, "-1": false, "1e3": false, "18446744073709551617": false} {
		if _, err := ParseCount([]byte(text)); (err == nil) != ok {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzParseWindow(f *testing.F) {
	f.Add("1m30s")
	f.Fuzz(func(t *testing.T, text string) {
		if ms, err := ParseWindow([]byte(text)); err == nil {
			if again, err := ParseWindow([]byte(FormatWindow(ms))); again != ms || err != nil {
				t.Errorf("%q is %d, but %q is %d, %v", text, ms, FormatWindow(ms), again, err)
			}
		}
	})
}
