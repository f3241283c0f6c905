package clients

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A redating makes a sample of the second release look as if that release had just written it. It knows that
// release's formats by heart, so that no change to today's code can change what a sample says.
type redating struct {
	shiftMs int64
	swaps   [][2][]byte // old and new bytes of equal length
}

// newRedating is for the files of the node with that name.
func newRedating(t *testing.T, name string) (r redating) {
	logs, err := filepath.Glob(filepath.Join(secondSamples, name, "log.*"))
	harness.Check(t, err)
	if len(logs) == 0 {
		t.Fatalf("the sample %s has no log", name)
	}
	log, err := os.ReadFile(logs[len(logs)-1])
	harness.Check(t, err)
	var then time.Time
	editSections(t, "snapshot", log, func(body []byte) []byte {
		if _, wallMs, isHeader := cutHeader(body); isHeader {
			then = time.UnixMilli(wallMs)
		}
		return body
	})

	now := time.Now()
	r.shiftMs = now.UnixMilli() - then.UnixMilli()
	berlin, err := time.LoadLocation("Europe/Berlin")
	harness.Check(t, err)
	r.move(monthOf(then, 1, time.UTC), monthOf(now, 1, time.UTC), "calendar month")
	r.move(monthOf(then, 15, berlin), monthOf(now, 15, berlin), "calendar month from 15 in Europe/Berlin")
	r.move(yearOf(then), yearOf(now), "calendar year")
	r.move(dayOf(then), dayOf(now.Add(-24*time.Hour)), "calendar day") // so that a period has ended too
	return r
}

type span struct{ start, end time.Time }

func dayOf(at time.Time) span {
	start := at.Truncate(24 * time.Hour)
	return span{start, start.Add(24 * time.Hour)}
}

func monthOf(at time.Time, firstDay int, zone *time.Location) span {
	year, month, _ := at.In(zone).AddDate(0, 0, 1-firstDay).Date()
	start := time.Date(year, month, firstDay, 0, 0, 0, 0, zone)
	return span{start, start.AddDate(0, 1, 0)}
}

func yearOf(at time.Time) span {
	start := time.Date(at.UTC().Year(), time.January, 1, 0, 0, 0, 0, time.UTC)
	return span{start, start.AddDate(1, 0, 0)}
}

// move puts one period of a calendar in the place of another.
func (r *redating) move(from, to span, calendar string) {
	old, moved := spellings(from, calendar), spellings(to, calendar)
	for i := range old {
		r.swaps = append(r.swaps, [2][]byte{old[i], moved[i]})
	}
}

// spellings are the ways in which files name a period: by its start and length, and by the ids of its costs and its
// calls, as entries and receipts write those.
func spellings(s span, calendar string) [][]byte {
	id := uint32(xxhash.Sum64String(calendar + " " + strconv.FormatInt(s.start.UnixMilli(), 10)))
	inReceipt := []byte{byte(id) | 0x80, byte(id>>7) | 0x80, byte(id>>14) | 0x80, byte(id>>21) | 0x80, byte(id >> 28)}
	return [][]byte{
		wire.Append(nil, uint64(s.start.Unix()), uint64(s.end.Unix()-s.start.Unix())),
		binary.LittleEndian.AppendUint32(nil, id), binary.LittleEndian.AppendUint32(nil, ^id), inReceipt,
	}
}

func (r *redating) movePeriods(body []byte) []byte {
	for _, swap := range r.swaps {
		body = bytes.ReplaceAll(body, swap[0], swap[1])
	}
	return body
}

// cutHeader takes the wall clock's reading off the end of the first section of a snapshot or log.
func cutHeader(body []byte) (rest []byte, wallMs int64, isHeader bool) {
	fields := wire.NewReader(body)
	isHeader = fields.Uint() == 0
	rest = wire.Append(nil, 0, fields.Uint(), fields.Uint(), fields.Uint())
	return rest, int64(fields.Uint()), isHeader
}

func redateFolder(t *testing.T, n *harness.Node) {
	r := newRedating(t, n.Name)
	for _, pattern := range []string{"snapshot", "log.*"} {
		editFiles(t, n.Dir, pattern, func(file []byte) []byte {
			return editSections(t, "snapshot", file, func(body []byte) []byte {
				if rest, wallMs, isHeader := cutHeader(body); isHeader {
					return wire.Append(rest, uint64(wallMs+r.shiftMs))
				}
				return r.movePeriods(body)
			})
		})
	}
	redateOverride(t, n, len("0/1s"))
}

// redatedBackup returns the path of a copy. Each piece of it starts with how far the wall clock was ahead of its times.
func redatedBackup(t *testing.T) string {
	const pieceKind = 1
	r, path := newRedating(t, "alone"), filepath.Join(t.TempDir(), "backup")
	file, err := os.ReadFile(filepath.Join(secondSamples, "backup"))
	harness.Check(t, err)
	file = editSections(t, "backup", file, func(body []byte) []byte {
		fields := wire.NewReader(body)
		if fields.Uint() != pieceKind {
			return body
		}
		head := wire.Append(nil, pieceKind, fields.Uint())
		head = wire.AppendInt(head, fields.Int()+r.shiftMs)
		return append(head, r.movePeriods(fields.Rest())...)
	})
	harness.Check(t, os.WriteFile(path, file, 0o600))
	return path
}
