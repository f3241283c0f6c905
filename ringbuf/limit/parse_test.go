package limit

import (
	"errors"
	"strings"
	"testing"
)

func TestParseWindow(t *testing.T) {
	for text, want := range map[string]uint32{
		"10": 10_000, "1ms": 1, "500MS": 500, "10S": 10_000, "1m30s": 90_000, "1H": 3_600_000, "31d": MaxWindowMs, "1w": 7 * dayMs,
		"1d1h1m1s1Ms": 90_061_001,
	} {
		if got, err := ParseWindow([]byte(text)); got != want || err != nil {
			t.Errorf("%s: %d, %v", text, got, err)
		}
	}
	for want, texts := range map[error][]string{
		errWindowForm:  {"", "s", "-1", "+1", "1.5s", "1 s", "1s1m", "1s1s", "1m30", "10sec"},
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

func TestEveryKindOfLimitIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]string{
		"100/week":                  "100/7d",
		"100/day":                   "100/1d",
		" 60 Calls / min ":          "60 calls/1m",
		"50/1s BURST 5":             "50/1s burst 5",
		"5/15 minutes lockout 1 hr": "5/15m lockout 1h",
		"5/1s lockout 1m burst 2":   "5/1s burst 2 lockout 1m",
		"5  Concurrent":             "5 concurrent",

		"1000000000000000/Calendar Year":             "1000000000000000/calendar year",
		"1/calendar month from 1 in utc":             "1/calendar month",
		"1/calendar month in Europe/Berlin from 15":  "1/calendar month from 15 in Europe/Berlin",
		"2 concurrent, 9/calendar week, 7/1h, 5/1h":  "5/1h, 9/calendar week, 2 concurrent",
		"5/1s burst 2, 9/1s burst 3, 5 calls/1s":     "5 calls/1s, 5/1s burst 2",
		"5/1m, 5/1m lockout 1h, 5 calls/1m, 1/500ms": "1/500ms, 5/1m lockout 1h, 5 calls/1m",
	} {
		if limits, err := ParseList(text); err != nil || FormatList(limits) != want {
			t.Errorf("%q: %q, %v", text, FormatList(limits), err)
		}
	}
}

func TestABadLimitNamesItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"10,000/1d":                       "comma",
		"100/month":                       "100/calendar month, or 100/30d",
		"100/1 year":                      "100/calendar year",
		"1e3/1s":                          "whole number",
		"4000000001/1s":                   "4000000000",
		"1000000000000001/calendar day":   "1000000000000000",
		"1/calendar hour":                 "day, week, month or year",
		"1/calendar day from 2":           "only after calendar month",
		"1/calendar month from 32":        "1 to 31",
		"1/calendar day in Local":         "time zone",
		"1/calendar day in Europe//Paris": "time zone",
		"1/calendar day lockout 1h":       "no burst or lockout",
		"1/day in Europe/Paris":           "sliding window",
		"0/1s burst 5":                    "write 0/1s",
		"1/1d burst 32":                   "to fill",
		"1/1s burst":                      "value after burst",
		"1/1s burst 1 burst 2":            "twice",
		"5/1s burst 9, 9/1s burst 5":      "share one count",
		"5 concurrent lockout 1h":         "a count and a window",
	} {
		if _, err := ParseList(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"5 calls/1m burst 2 lockout 1h", "9/calendar month from 31 in Asia/Tokyo", "5 concurrent"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := Parse(text); err == nil {
			if again, err := Parse(l.String()); again != l || err != nil {
				t.Errorf("%q is %q, which is %q, %v", text, l, again, err)
			}
		}
	})
}
