package keyspace

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/values"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// stepRecords is how many records one step looks at, which takes well under a millisecond.
	stepRecords = 2000
	// maxAhead bounds the partitions that are asked at once.
	maxAhead = 64
)

// A cursor is a partition, and below it a position in that one's shard. It has 53 bits, which JavaScript and Lua can
// hold in a number. 0 is both the start and the end.
type cursor uint64

func cursorAt(partition int, position uint64) cursor {
	return cursor(uint64(partition)<<ringbuf.PositionBits | position)
}

func (c cursor) partition() int   { return int(c >> ringbuf.PositionBits % ring.Partitions) }
func (c cursor) position() uint64 { return uint64(c) % (1 << ringbuf.PositionBits) }

// A finding is the result of steps.
type finding struct {
	records int // looked at
	keys    int // of the database, whether they match or not
	names   [][]byte
}

// A walk lists a database for one call.
type walk struct {
	call    *command.Call
	options values.ScanOptions
	at      cursor
	finding
	heldBytes int // for the names
}

// finish walks to the end, unless the names need more than some room.
func (w *walk) finish(roomBytes int) error {
	for {
		switch err := w.advance(stepRecords); {
		case err != nil:
			return err
		case w.heldBytes > roomBytes:
			return errNoRoom
		case w.at == 0:
			return nil
		case w.call.Shard != nil && w.records > maxLockedRecords:
			return errLongWalk
		}
	}
}

// advance goes on until it has about count more names, has done about a step's work, or is at the end.
// While partitions turn out to hold little, it asks ever more of them at once.
func (w *walk) advance(count int) error {
	enoughNames, enoughRecords := len(w.names)+count, w.records+stepRecords
	for ahead := 1; ; ahead = min(4*ahead, maxAhead) {
		first, partitions := w.at.partition(), min(ahead, ring.Partitions-w.at.partition())
		if w.call.DB != 0 {
			first, partitions = ring.PartitionOf(w.call.Slot), 1
		}
		places := make([]command.Place, partitions)
		for i := range places {
			places[i].Partition = first + i
		}
		places[0].Cursor = cursorOf(w.at.position())
		for i, reply := range w.steps(places, count) {
			position, err := w.take(reply)
			if err != nil {
				return err
			}
			w.at, places[i].Cursor = w.cursorAfter(first+i, position), cursorOf(position)
			if w.at == 0 || position != 0 || len(w.names) >= enoughNames || w.records >= enoughRecords {
				return nil
			}
		}
	}
}

func (w *walk) cursorAfter(partition int, position uint64) cursor {
	switch {
	case position != 0:
		return cursorAt(partition, position)
	case w.call.DB != 0:
		return 0
	}
	return cursorAt((partition+1)%ring.Partitions, 0)
}

func (w *walk) steps(places []command.Place, count int) iter.Seq2[int, []byte] {
	if c := w.call; c.Shard != nil {
		return slices.All([][]byte{appendStep(nil, c, w.at.position(), count, &w.options)})
	}
	options := [][]byte{[]byte("count"), strconv.AppendInt(nil, int64(count), 10)}
	if w.options.Pattern != nil {
		options = append(options, []byte("match"), w.options.Pattern)
	}
	if w.options.Type != nil {
		options = append(options, []byte("type"), w.options.Type)
	}
	return command.Walk(w.call.Node, w.call.DB, walkStep, places, options...)
}

// take adds a step's finding to the walk's, and returns where the step ended.
func (w *walk) take(reply []byte) (position uint64, err error) {
	fields, err := readStep(reply)
	if err != nil {
		return 0, err
	}
	position = fields.Uint()
	w.records += int(fields.Uint())
	w.keys += int(fields.Uint())
	for fields.More() {
		w.names = append(w.names, fields.Bytes())
		w.heldBytes += nameBytes + len(w.names[len(w.names)-1])
	}
	return position, nil
}

// A step is a command whose arguments start with a partition and a position. Its reply is an error, or else a plus sign and
// wire fields, of which the first is the next position, or 0 at the end of the partition.

func cursorOf(position uint64) []byte {
	if position == 0 {
		return nil
	}
	return strconv.AppendUint(nil, position, 10)
}

func positionOf(c *command.Call) uint64 {
	position, _ := command.ParseInt(c.Args[2])
	return uint64(position)
}

func readStep(reply []byte) (wire.Reader, error) {
	if reply[0] == '-' {
		return wire.Reader{}, errors.New(string(bytes.TrimSpace(reply[1:])))
	}
	return wire.NewReader(reply[1:]), nil
}

// visit walks one step of a shard, and returns the next position.
func visit(s *ringbuf.Shard, position uint64, each func(*ringbuf.Record) (more bool)) uint64 {
	at := s.CursorAt(position)
	if s.Walk(&at, stepRecords, each) {
		return 0
	}
	return s.PositionOf(&at)
}

// walkStep goes on with the options of SCAN. Its further fields are those of a finding.
var walkStep = &command.Command{
	Name: "walkstep", Arity: -3, Internal: true, Parse: command.LocatePartition,
	Run: func(c *command.Call) error {
		var o values.ScanOptions
		err := o.Parse(c.Args[3:], false, true)
		if err == nil {
			c.Out = appendStep(c.Out, c, positionOf(c), int(o.Count), &o)
		}
		return err
	},
}

func appendStep(out []byte, c *command.Call, position uint64, count int, o *values.ScanOptions) []byte {
	var records, keys uint64
	var names []byte
	position = visit(c.Shard, position, func(r *ringbuf.Record) bool {
		records++
		if command.DatabaseOf(r.Key()) != c.DB {
			return true
		}
		v, found := value.Peek(r)
		if !found {
			return true
		}
		keys++
		if name, ok := command.NameOf(r.Key()); ok && (o.Type == nil || command.Is(o.Type, v.Kind.String())) && o.Matches(name) {
			names = wire.AppendBytes(names, name)
			count--
		}
		return count >= 0 && len(names) < budget.PieceBytes/2
	})
	return append(wire.Append(append(out, '+'), position, records, keys), names...)
}
