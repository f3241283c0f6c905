package period

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Unit is the length of a calendar's periods.
type Unit uint8

// The units.
const (
	Day Unit = iota + 1
	Week
	Month
	Year
)

// UnitNames gives each unit's word.
var UnitNames = [...]string{Day: "day", Week: "week", Month: "month", Year: "year"}

// A Calendar cuts time into periods. It is a number that means something only in this process: store its text instead.
type Calendar uint16

// maxCalendars is room for every zone with every unit and first day.
const maxCalendars = 1 << 15

// calendars holds each distinct Calendar once, so that limits stay small and free of pointers.
var calendars struct {
	mu     sync.Mutex // guards byName, and adding to all
	byName map[name]Calendar
	all    atomic.Pointer[[]*calendar]
}

type name struct {
	unit     Unit
	firstDay int // of a month
	zone     string
}

type calendar struct {
	name
	text     string
	location *time.Location
	latest   atomic.Pointer[Span] // spares most calls the arithmetic of dates
}

// A Span is one period, from StartMs until just before EndMs on the wall clock.
type Span struct {
	StartMs, EndMs int64
	nextEndMs      int64  // the end of the period after it
	id             uint32 // the same in every process
}

// zoneName allows each zone one spelling, where the file system would allow many.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+){0,2}$`)

// New returns the calendar of a unit in a zone such as "Europe/Berlin" or "UTC". Months start on firstDay.
func New(unit Unit, firstDay int, zone string) (Calendar, error) {
	calendars.mu.Lock()
	defer calendars.mu.Unlock()
	if known, ok := calendars.byName[name{unit, firstDay, zone}]; ok {
		return known, nil
	}
	n := name{unit, firstDay, strings.Clone(zone)}
	location, err := loadZone(n.zone)
	if err != nil {
		return 0, err
	}
	return register(&calendar{name: n, text: n.String(), location: location})
}

func (n name) String() string {
	text := "calendar " + UnitNames[n.unit]
	if n.firstDay > 1 {
		text += " from " + strconv.Itoa(n.firstDay)
	}
	if n.zone != "UTC" {
		text += " in " + n.zone
	}
	return text
}

// AppendBinary appends a form that means the same in every process.
func (c Calendar) AppendBinary(dst []byte) []byte {
	cal := c.get()
	return wire.AppendBytes(wire.Append(dst, uint64(cal.unit-Day), uint64(cal.firstDay-1)), cal.zone)
}

// ReadBinary is the inverse of AppendBinary.
func ReadBinary(fields *wire.Reader) (Calendar, error) {
	return New(Day+Unit(fields.Below(int(Year))), 1+fields.Below(31), string(fields.Bytes()))
}

func loadZone(zone string) (*time.Location, error) {
	// "Local" would differ from node to node.
	if zoneName.MatchString(zone) && zone != "Local" {
		if location, err := time.LoadLocation(zone); err == nil {
			return location, nil
		}
	}
	return nil, fmt.Errorf("names the unknown time zone %.40q; write one such as Europe/Berlin, in that letter case", zone)
}

func register(c *calendar) (Calendar, error) {
	all := []*calendar{nil}
	if old := calendars.all.Load(); old != nil {
		all = *old
	} else {
		calendars.byName = map[name]Calendar{}
	}
	if len(all) == maxCalendars {
		return 0, errors.New("is one calendar too many for this process")
	}
	c.latest.Store(&Span{})
	all = append(all, c)
	calendars.all.Store(&all)
	calendars.byName[c.name] = Calendar(len(all) - 1)
	return Calendar(len(all) - 1), nil
}

func (c Calendar) get() *calendar { return (*calendars.all.Load())[c] }

// String gives the form that limits use, such as "calendar month from 15 in Europe/Berlin".
func (c Calendar) String() string { return c.get().text }

// Unit is the length of the calendar's periods.
func (c Calendar) Unit() Unit { return c.get().unit }

// At returns the period that holds a time on the wall clock.
func (c Calendar) At(wallMs int64) *Span {
	cal := c.get()
	if latest := cal.latest.Load(); latest.StartMs <= wallMs && wallMs < latest.EndMs {
		return latest
	}
	span := cal.find(wallMs)
	cal.latest.Store(&span)
	return &span
}

func (c *calendar) find(wallMs int64) Span {
	now := time.UnixMilli(wallMs).In(c.location)
	n := 0
	for c.startMs(now, n) > wallMs {
		n--
	}
	for c.startMs(now, n+1) <= wallMs { // clocks that go back over midnight show yesterday again
		n++
	}
	span := Span{StartMs: c.startMs(now, n), EndMs: c.startMs(now, n+1), nextEndMs: c.startMs(now, n+2)}
	span.id = c.idAt(span.StartMs)
	return span
}

// idAt is that of a period which the calendar begins at a time.
func (c *calendar) idAt(startMs int64) uint32 {
	var room [96]byte
	return uint32(xxhash.Sum64(strconv.AppendInt(append(append(room[:0], c.text...), ' '), startMs, 10)))
}

// startMs is the start of the period that begins in the day, week, month or year n after that of now.
func (c *calendar) startMs(now time.Time, n int) int64 {
	year, month, day := now.Date()
	switch c.unit {
	case Day:
		day += n
	case Week:
		sinceMonday := (int(now.Weekday()) + 6) % 7
		day += 7*n - sinceMonday
	case Month:
		month += time.Month(n)
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		day = min(c.firstDay, lastDay)
	case Year:
		year, month, day = year+n, time.January, 1
	}
	return firstMoment(time.Date(year, month, day, 0, 0, 0, 0, time.UTC), c.location).UnixMilli()
}

// firstMoment is when a zone's clocks first show a date or a later one. Daylight saving can skip or repeat midnight,
// and time.Date then promises no particular answer.
func firstMoment(date time.Time, zone *time.Location) time.Time {
	for at := date.Add(-24 * time.Hour).In(zone); ; {
		_, offset := at.Zone()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		_, change := at.ZoneBounds()
		switch {
		case midnight.Before(at):
			return at
		case change.IsZero() || midnight.Before(change) || !change.After(at):
			return midnight
		}
		at = change
	}
}
