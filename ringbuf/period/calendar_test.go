package period

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestPeriodsFollowTheWallClock(t *testing.T) {
	for _, c := range []struct {
		unit                 Unit
		firstDay             int
		zone, at, start, end string
	}{
		{Month, 1, "UTC", "2028-02-29T23:59:59Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
		{Month, 31, "UTC", "2027-02-28T00:00:00Z", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"},
		{Month, 31, "UTC", "2028-02-28T12:00:00Z", "2028-01-31T00:00:00Z", "2028-02-29T00:00:00Z"},
		{Month, 15, "Europe/Berlin", "2027-01-14T22:59:59Z", "2026-12-14T23:00:00Z", "2027-01-14T23:00:00Z"},
		{Week, 1, "UTC", "2027-01-03T23:00:00Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		{Year, 1, "Pacific/Auckland", "2026-12-31T11:00:00Z", "2026-12-31T11:00:00Z", "2027-12-31T11:00:00Z"},
		{Day, 1, "Europe/Berlin", "2027-03-28T12:00:00Z", "2027-03-27T23:00:00Z", "2027-03-28T22:00:00Z"},
		{Day, 1, "Europe/Berlin", "2027-10-31T12:00:00Z", "2027-10-30T22:00:00Z", "2027-10-31T23:00:00Z"},
		// Clocks in Havana skipped midnight on the first of these days, and showed it twice on the second.
		{Day, 1, "America/Havana", "2024-03-10T12:00:00Z", "2024-03-10T05:00:00Z", "2024-03-11T04:00:00Z"},
		{Day, 1, "America/Havana", "2024-11-03T05:30:00Z", "2024-11-03T04:00:00Z", "2024-11-04T05:00:00Z"},
	} {
		calendar, err := New(Name{Unit: c.unit, FirstDay: c.firstDay, Zone: c.zone})
		at, _ := time.Parse(time.RFC3339, c.at)
		if err != nil {
			t.Fatal(err)
		}
		span := calendar.At(at.UnixMilli())
		text := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
		if text(span.StartMs) != c.start || text(span.EndMs) != c.end {
			t.Errorf("%v at %s: from %s to %s", calendar, c.at, text(span.StartMs), text(span.EndMs))
		}
	}
}

func TestPeriodsTileTimeAndChangeWithTheDate(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, zone := range []string{"UTC", "America/Santiago", "Australia/Lord_Howe", "Asia/Beirut", "Pacific/Apia", "Africa/Casablanca"} {
		for range 2000 {
			calendar, err := New(Name{Unit: Day + Unit(rng.IntN(4)), FirstDay: 1 + rng.IntN(31), Zone: zone})
			if err != nil {
				t.Fatal(err)
			}
			atMs := 1_300_000_000_000 + rng.Int64N(1_000_000_000_000)
			span, location := *calendar.At(atMs), calendar.get().location
			sameDate := time.UnixMilli(span.StartMs).In(location).Day() == time.UnixMilli(span.StartMs-1).In(location).Day()
			if atMs < span.StartMs || atMs >= span.EndMs || sameDate || calendar.At(span.EndMs).StartMs != span.EndMs {
				t.Fatalf("%v at %d: %+v", calendar, atMs, span)
			}
		}
	}
}
