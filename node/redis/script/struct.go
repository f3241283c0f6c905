package script

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

const maxIntegerBytes = 32

// fixedSizes are those of a 64-bit Redis. A string's depends on its value.
var fixedSizes = map[byte]int{'b': 1, 'B': 1, 'h': 2, 'H': 2, 'l': 8, 'L': 8, 'T': 8, 'f': 4, 'd': 8, 'x': 1, 's': 0}

func (r *runner) structLibrary() *lua.LTable {
	return r.library(map[string]func(*runner) int{"pack": (*runner).pack, "unpack": (*runner).unpack, "size": (*runner).packedSize})
}

// A member is one value of a format, such as "<i4", with the settings that came before it.
type member struct {
	code      byte
	size      int
	alignment int
	bigEndian bool
}

// members reads the format, which is the first argument.
func (r *runner) members() iter.Seq[member] {
	format, _, _ := strings.Cut(r.ArgText(1), "\x00")
	number := func(otherwise int) int {
		rest := strings.TrimLeft(format, "0123456789")
		if len(rest) == len(format) {
			return otherwise
		}
		n, err := strconv.ParseInt(format[:len(format)-len(rest)], 10, 32)
		if err != nil {
			r.Fail("integral size overflow")
		}
		format = rest
		return int(n)
	}
	return func(yield func(member) bool) {
		for m := (member{alignment: 1}); format != ""; {
			r.Charge(1)
			m.code, format = format[0], format[1:]
			if r.readOption(&m, number) && !yield(m) {
				return
			}
		}
	}
}

// readOption applies m.code to m, and reports whether it stands for a value rather than a setting.
func (r *runner) readOption(m *member, number func(otherwise int) int) (isValue bool) {
	switch m.code {
	case ' ':
	case '<', '>':
		m.bigEndian = m.code == '>'
	case '!':
		m.alignment = number(8)
		if bits.OnesCount(uint(m.alignment)) != 1 {
			r.Fail("alignment %d is not a power of 2", m.alignment)
		}
	case 'c':
		m.size, isValue = number(1), true
	case 'i', 'I':
		m.size, isValue = number(4), true
		if m.size > maxIntegerBytes {
			r.Fail("integral size %d is larger than limit of %d", m.size, maxIntegerBytes)
		}
	default:
		m.size, isValue = fixedSizes[m.code]
		if !isValue {
			r.ArgError(1, "invalid format option '"+string([]byte{m.code})+"'")
		}
	}
	return isValue
}

// padding is the number of bytes that align the member.
func (m member) padding(offset int) int {
	if m.size == 0 || m.code == 'c' {
		return 0
	}
	unit := min(m.size, m.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

func (r *runner) pack() int {
	var packed []byte
	arg := 2
	r.Push(lua.LNil) // so that a missing value is called nil, as in Redis
	for m := range r.members() {
		packed = append(packed, make([]byte, m.padding(len(packed)))...)
		switch m.code {
		case 'x':
			packed = r.Grow(packed, "\x00")
			continue
		case 's':
			packed = r.Grow(packed, r.ArgText(arg)+"\x00")
		case 'c':
			text := r.ArgText(arg)
			if len(text) < m.size {
				r.ArgError(arg+1, "string too short") // Redis names the next argument
			}
			if m.size > 0 {
				text = text[:m.size]
			}
			packed = r.Grow(packed, text)
		default:
			packed = r.Grow(packed, m.encode(r.ArgNumber(arg)))
		}
		arg++
	}
	return r.Result(lua.LString(packed))
}

// encode writes a number. An integer of more than eight bytes is filled with zeros.
func (m member) encode(n float64) string {
	word := unsigned(n)
	switch m.code {
	case 'f':
		word = uint64(math.Float32bits(float32(n)))
	case 'd':
		word = math.Float64bits(n)
	}
	var room [maxIntegerBytes]byte
	binary.LittleEndian.PutUint64(room[:], word)
	if m.bigEndian {
		slices.Reverse(room[:m.size])
	}
	return string(room[:m.size])
}

// unsigned converts as C does on x86.
func unsigned(n float64) uint64 {
	switch {
	case n >= 1<<64:
		return 0
	case n >= 1<<63:
		return uint64(n)
	}
	return uint64(interp.Truncate(n))
}

func (m member) decode(data string) float64 {
	var room [maxIntegerBytes]byte
	copy(room[:], data[:m.size])
	if m.bigEndian {
		slices.Reverse(room[:m.size])
	}
	word := binary.LittleEndian.Uint64(room[:])
	switch m.code {
	case 'f':
		return float64(math.Float32frombits(uint32(word)))
	case 'd':
		return math.Float64frombits(word)
	case 'b', 'h', 'i', 'l':
		unused := 64 - 8*min(m.size, 8)
		return float64(int64(word<<unused) >> unused)
	}
	return float64(word)
}

// unpack gives the values, and then the position after them.
func (r *runner) unpack() int {
	members, data, offset := r.members(), r.ArgText(2), r.OptionalInt(3, 1)-1
	if offset == -1 {
		r.ArgError(3, "offset must be 1 or greater")
	}
	r.SetTop(0)
	for m := range members {
		offset += m.padding(offset)
		if m.code == 'c' && m.size == 0 {
			m.size = r.popSize()
		}
		if offset < 0 || offset+m.size > len(data) {
			r.ArgError(2, "data string too short")
		}
		offset += r.unpackOne(m, data[offset:])
	}
	r.Push(lua.LNumber(offset + 1))
	return r.GetTop()
}

// popSize takes back the last value, which gives the length of a "c0".
func (r *runner) popSize() int {
	n, ok := r.AsNumber(r.Get(-1))
	if !ok {
		r.Fail("format 'c0' needs a previous size")
	}
	r.Pop(1)
	return int(min(unsigned(n), math.MaxInt32))
}

func (r *runner) unpackOne(m member, data string) (size int) {
	if r.GetTop() == interp.MaxValues {
		r.Fail("stack overflow (too many results)")
	}
	switch m.code {
	case 'x':
	case 'c':
		r.Push(lua.LString(data[:m.size]))
	case 's':
		text, _, ended := strings.Cut(data, "\x00")
		if !ended {
			r.Fail("unfinished string in data")
		}
		r.Push(lua.LString(text))
		return len(text) + 1
	default:
		r.Push(lua.LNumber(m.decode(data)))
	}
	return m.size
}

// packedSize is struct.size.
func (r *runner) packedSize() int {
	size := 0
	for m := range r.members() {
		switch {
		case m.code == 's':
			r.ArgError(1, "option 's' has no fixed size")
		case m.code == 'c' && m.size == 0:
			r.ArgError(1, "option 'c0' has no fixed size")
		}
		size += m.padding(size) + m.size
	}
	return r.Result(lua.LNumber(size))
}
