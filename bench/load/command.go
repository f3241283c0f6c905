//go:build linux

package load

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/redcon"
)

// Marks in a command's arguments, which each call fills with digits. Each is as wide as its value, so
// that every call has the same length.
const (
	ID      = "<id-------->"  // the key's id, in 12 digits
	Service = "<>"            // the id's last two digits: one of 100 services
	Account = "<acct>"        // its last six: one of a million accounts
	Serial  = "<serial->"     // a number that no nearby call has
	Now     = "<now-------->" // the time, in Unix milliseconds
	Ago     = "<ago-------->" // that time less the command's AgoMs
)

// A Command is the form of every call of a run.
type Command struct {
	Args []string
	Then []string // a second command of each call, if any; Check gets the numbers of both replies
	// Transaction, in place of Args, is commands to send between MULTI and EXEC. Check gets the numbers of EXEC's reply.
	Transaction [][]string
	AgoMs       int64
	KeyArg      int // the argument that a cluster routes by
	Check       Check
}

// Expand fills the marks of text as a call for id would.
func Expand(text string, id uint64) string {
	t := compile(Command{Args: []string{text}})
	return string(t.key(id))
}

// A template is an encoded command with the places of its marks.
type template struct {
	frame                            []byte
	ids, services, accounts, serials []int // offsets in frame
	nows, agos                       []int
	agoMs                            int64
	keyStart, keyEnd                 int
	serial                           uint64
	scratch                          []byte
}

func compile(command Command) template {
	t := template{serial: rand.Uint64N(serials), agoMs: command.AgoMs}
	rest := [][]string{command.Then}
	if len(command.Transaction) > 0 {
		t.frame = compile(Command{Args: []string{"MULTI"}}).frame
		command.Args, rest = command.Transaction[0], slices.Concat(command.Transaction[1:], [][]string{{"EXEC"}})
	}
	t.frame = redcon.AppendArray(t.frame, len(command.Args))
	for i, arg := range command.Args {
		t.frame = redcon.AppendBulkString(t.frame, arg)
		if i == command.KeyArg {
			t.keyEnd = len(t.frame) - len("\r\n")
			t.keyStart = t.keyEnd - len(arg)
		}
	}
	for _, args := range rest {
		if len(args) > 0 {
			t.frame = append(t.frame, compile(Command{Args: args}).frame...)
		}
	}
	t.nows, t.agos = offsets(t.frame, Now), offsets(t.frame, Ago)
	t.ids, t.serials = offsets(t.frame, ID), offsets(t.frame, Serial)
	t.services, t.accounts = offsets(t.frame, Service), offsets(t.frame, Account)
	return t
}

func offsets(frame []byte, mark string) []int {
	var found []int
	for at := range frame {
		if bytes.HasPrefix(frame[at:], []byte(mark)) {
			found = append(found, at)
		}
	}
	return found
}

// Serials have nine digits and no leading zero, which Redis stores as a 32-bit integer.
const (
	firstSerial = 100_000_000
	serials     = 900_000_000
	firstID     = 100_000_000_000
)

// stamp appends the call for id.
func (t *template) stamp(out []byte, id uint64) []byte {
	out = append(out, t.frame...)
	frame := out[len(out)-len(t.frame):]
	for _, at := range t.ids {
		putDigits(frame[at:at+len(ID)], firstID+id)
	}
	for _, at := range t.services {
		putDigits(frame[at:at+len(Service)], id)
	}
	for _, at := range t.accounts {
		putDigits(frame[at:at+len(Account)], id)
	}
	if len(t.nows) > 0 {
		t.stampTimes(frame, time.Now().UnixMilli())
	}
	t.serial++
	for _, at := range t.serials {
		putDigits(frame[at:at+len(Serial)], firstSerial+t.serial%serials)
	}
	return out
}

func (t *template) stampTimes(frame []byte, nowMs int64) {
	for _, at := range t.nows {
		putDigits(frame[at:at+len(Now)], uint64(nowMs))
	}
	for _, at := range t.agos {
		putDigits(frame[at:at+len(Ago)], uint64(nowMs-t.agoMs))
	}
}

// key gives the routing key of id, valid until the next call.
func (t *template) key(id uint64) []byte {
	t.scratch = t.stamp(t.scratch[:0], id)
	return t.scratch[t.keyStart:t.keyEnd]
}

func putDigits(field []byte, n uint64) {
	for i := len(field) - 1; i >= 0; i-- {
		field[i] = '0' + byte(n%10)
		n /= 10
	}
}

// Shapes of user names. ID alone is a 12-digit user.
const (
	UUID   = "3f2b8c1e-9a4d-4e6f-b7a0-" + ID
	Email  = "user." + ID + "@example.com"
	Tagged = "{acme}" + ID
)

// Padded gives the shape of a user name of the given length, which is at least that of ID.
func Padded(length int) string { return strings.Repeat("u", length-len(ID)) + ID }

// An Order is the way that ids are drawn.
type Order int

// The orders.
const (
	Uniform Order = iota
	Zipf          // exponent 1.01: of a million keys, the first ten get a fifth of the calls
	InTurn        // 0, 1, 2 and round again
)

// ids gives the same sequence every time, so that every server gets the same calls.
func (o Order) ids(keys uint64) func() uint64 {
	random := rand.New(rand.NewPCG(1, 2))
	switch o {
	case Zipf:
		return rand.NewZipf(random, 1.01, 1, keys-1).Uint64
	case InTurn:
		var drawn uint64
		return func() uint64 { drawn++; return (drawn - 1) % keys }
	default:
		return func() uint64 { return random.Uint64N(keys) }
	}
}
