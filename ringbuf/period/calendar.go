package period

import (
	"math"
	"unsafe"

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

	"github.com/ringlimit/ringlimit/ringbuf/op"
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
	Forever // one period that never ends
)

// UnitNames gives each unit's word.
var UnitNames = [...]string{Day: "day", Week: "week", Month: "month", Year: "year", Forever: "total"}

// A Calendar cuts time into periods. It is a number that means something only in this process: store its text instead.
type Calendar uint16

// maxCalendars is room for every zone with every unit and first day.
const maxCalendars = 1 << 15

// calendars holds each distinct Calendar once, so that limits stay small and free of pointers.
var calendars struct {
	mu     sync.RWMutex // guards byName, and adding to all
	byName map[Name]Calendar
	all    atomic.Pointer[[]*calendar]
	utc    [Forever + 1][32]atomic.Uint32 // by unit and first day
}

// A Name says how a calendar cuts time.
type Name struct {
	Unit     Unit
	FirstDay int    // of a month
	From     string // the attribute that gives a call its own first day, or none
	Zone     string // such as "Europe/Berlin" or "UTC"
}

type calendar struct {
	Name
	text     string
	location *time.Location
	latest   atomic.Pointer[Span] // spares most calls the arithmetic of dates
}

// Bounds are those of a period, from StartMs until just before EndMs on the wall clock.
type Bounds struct{ StartMs, EndMs int64 }

// Endless reports whether the period is that of a total.
func (b Bounds) Endless() bool { return b.EndMs == endOfTimeMs }

// LeftMs is how long the period goes on, or -1 if for ever.
func (b Bounds) LeftMs(wallMs int64) int64 {
	if b.Endless() {
		return -1
	}
	return b.EndMs - wallMs
}

// LengthMs is 0 for a period that never ends.
func (b Bounds) LengthMs() int64 { return max(b.LeftMs(b.StartMs), 0) }

// A Span is one period of a calendar.
type Span struct {
	Bounds
	nextEndMs int64  // the end of the period after it
	id        uint32 // the same in every process
}

// zoneName allows each zone one spelling, where the file system would allow many.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+){0,2}$`)

// New returns the calendar that has a name. It keeps none of the name's memory.
func New(name Name) (Calendar, error) {
	if known, ok := lookUp(name); ok {
		return known, nil
	}
	n := Name{name.Unit, name.FirstDay, strings.Clone(name.From), strings.Clone(name.Zone)}
	location, err := loadZone(n.Zone)
	if err != nil {
		return 0, err
	}
	return register(&calendar{Name: n, text: n.String(), location: location})
}

func (n Name) String() string {
	text := "calendar " + UnitNames[n.Unit]
	if n.From != "" {
		text += " from " + n.From
	} else if n.FirstDay > 1 {
		text += " from " + strconv.Itoa(n.FirstDay)
	}
	if n.Zone != "UTC" {
		text += " in " + n.Zone
	}
	return text
}

// AppendBinary appends a form that means the same in every process.
func (c Calendar) AppendBinary(dst []byte) []byte {
	cal := c.get()
	return wire.AppendBytes(wire.Append(dst, uint64(cal.Unit-Day), uint64(cal.FirstDay-1)), cal.Zone)
}

// ReadBinary is the inverse of AppendBinary.
func ReadBinary(fields *wire.Reader) (Calendar, error) {
	unit, firstDay, zone := Day+Unit(fields.Below(int(Forever))), 1+fields.Below(31), fields.Bytes()
	return New(Name{Unit: unit, FirstDay: firstDay, Zone: unsafe.String(unsafe.SliceData(zone), len(zone))})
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

func lookUp(name Name) (known Calendar, ok bool) {
	if name.Zone == "UTC" && name.From == "" { // the usual ones need no lock
		known = Calendar(calendars.utc[name.Unit][name.FirstDay].Load())
		return known, known != 0
	}
	calendars.mu.RLock()
	defer calendars.mu.RUnlock()
	known, ok = calendars.byName[name]
	return known, ok
}

func register(c *calendar) (Calendar, error) {
	calendars.mu.Lock()
	defer calendars.mu.Unlock()
	if known, ok := calendars.byName[c.Name]; ok {
		return known, nil
	}
	all := []*calendar{nil}
	if old := calendars.all.Load(); old != nil {
		all = *old
	} else {
		calendars.byName = map[Name]Calendar{}
	}
	if len(all) == maxCalendars {
		return 0, errors.New("is one calendar too many for this process")
	}
	c.latest.Store(&Span{})
	all = append(all, c)
	calendars.all.Store(&all)
	calendars.byName[c.Name] = Calendar(len(all) - 1)
	if c.Zone == "UTC" && c.From == "" {
		calendars.utc[c.Unit][c.FirstDay].Store(uint32(len(all) - 1))
	}
	return Calendar(len(all) - 1), nil
}

func (c Calendar) get() *calendar { return (*calendars.all.Load())[c] }

// String gives the form that limits use, such as "calendar month from 15 in Europe/Berlin".
func (c Calendar) String() string { return c.get().text }

// Unit is the length of the calendar's periods.
func (c Calendar) Unit() Unit { return c.get().Unit }

// From names the attribute that gives each call its first day, if there is one.
func (c Calendar) From() string { return c.get().From }

// On is the calendar whose months start on a day from 1 to 31, in place of its attribute's.
func (c Calendar) On(firstDay int) Calendar {
	name := c.get().Name
	name.From, name.FirstDay = "", firstDay
	if on, err := New(name); err == nil { // there is room for every zone's
		return on
	}
	return c
}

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

// endOfTimeMs is where the period that never ends does, in the year 2106.
const endOfTimeMs = math.MaxUint32 * 1000

func (c *calendar) find(wallMs int64) Span {
	if c.Unit == Forever {
		return Span{Bounds: Bounds{0, endOfTimeMs}, nextEndMs: op.Never, id: c.idAt(0)}
	}
	now := time.UnixMilli(wallMs).In(c.location)
	n := 0
	for c.startMs(now, n) > wallMs {
		n--
	}
	for c.startMs(now, n+1) <= wallMs { // clocks that go back over midnight show yesterday again
		n++
	}
	span := Span{Bounds: Bounds{c.startMs(now, n), c.startMs(now, n+1)}, nextEndMs: c.startMs(now, n+2)}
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
	switch c.Unit {
	case Day:
		day += n
	case Week:
		sinceMonday := (int(now.Weekday()) + 6) % 7
		day += 7*n - sinceMonday
	case Month:
		month += time.Month(n)
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		day = min(c.FirstDay, lastDay)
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
