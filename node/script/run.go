package script

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	maxCallDepth   = 200
	maxStackValues = 2 * maxListItems
)

// A Call is one run of a script.
type Call struct {
	// Call has the locked shard, the clock and the protocol of the reply.
	values.Call
	Table      *ringbuf.Table
	Slot       int // of the keys
	Keys, Args [][]byte
	ReadOnly   bool
	Allowance  *Allowance
}

// A runner is an interpreter with its libraries.
type runner struct {
	*lua.LState
	meter   meter
	globals *lua.LTable          // what scripts see through Env
	frozen  map[*lua.LTable]bool // the read-only views
	onError *lua.LFunction

	// These are for one run.
	call     Call
	key      ringbuf.Key
	random   *rand.Rand // nil unless seeded
	raised   bool       // an error was raised, caught or not
	errorAt  string     // "user_script:3:"
	replyEnd int

	words       [][]byte
	text, reply []byte
}

var runners = sync.Pool{New: func() any { return newRunner() }}

func newRunner() *runner {
	r := &runner{frozen: map[*lua.LTable]bool{}, LState: lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, RegistrySize: 256, RegistryGrowStep: 1024, RegistryMaxSize: maxStackValues,
	})}
	r.meter.Context = context.Background()
	r.onError = r.function((*runner).noteError)
	r.openLibraries()
	r.SetContext(&r.meter)
	return r
}

func (r *runner) function(f func(*runner) int) *lua.LFunction {
	return r.NewFunction(func(*lua.LState) int { return f(r) })
}

// Run appends the script's reply. As in Redis, the writes made before an error stay.
func (s *Script) Run(call *Call, out []byte) []byte {
	r := runners.Get().(*runner)
	r.call, r.random = *call, nil
	r.call.ReadOnly, r.call.RESP3, r.call.Key = call.ReadOnly || s.readOnly, false, &r.key
	r.meter.start(call.Allowance.left(call.Shard))
	reply, err := r.run(s, call.RESP3, out)
	if call.Allowance.steps += r.meter.steps; err != nil {
		return redcon.AppendError(out, err.Error())
	}
	// After an error gopher-lua can leave upvalues open, and after heavy work its stack may hold much.
	if !r.raised && r.meter.steps < maxLapSteps {
		r.call, r.key = Call{}, ringbuf.Key{}
		runners.Put(r)
	}
	return reply
}

var errLongArgument = fmt.Errorf("ERR a script's keys and arguments can be at most %d, of %d bytes each", maxListItems, maxStringBytes)

func (r *runner) run(s *Script, resp3 bool, out []byte) ([]byte, error) {
	if !r.setList("KEYS", r.call.Keys) || !r.setList("ARGV", r.call.Args) {
		return nil, errLongArgument
	}
	r.Push(r.NewFunctionFromProto(s.proto))
	if err := r.callScript(); err != nil || r.meter.err != nil {
		return nil, r.describe(s, err)
	}
	result := r.Get(-1)
	r.SetTop(0)
	r.replyEnd = len(out) + maxReplyBytes
	return r.appendReply(out, result, resp3, 0)
}

// callScript also catches what escapes PCall: with a full stack, gopher-lua panics again as it calls the error handler.
func (r *runner) callScript() (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = &lua.ApiError{Object: lua.LString("stack overflow")}
		}
	}()
	return r.PCall(0, 1, r.onError)
}

func (r *runner) setList(name string, words [][]byte) (ok bool) {
	list := r.CreateTable(len(words), 0)
	for i, word := range words {
		if i == maxListItems || len(word) > maxStringBytes {
			return false
		}
		list.RawSetInt(i+1, lua.LString(word))
	}
	r.globals.RawSetString(name, list)
	return true
}

// noteError runs where an error is raised, while its line is still known.
func (r *runner) noteError() int {
	r.raised, r.errorAt = true, ""
	for level := 1; level < maxCallDepth && !strings.HasPrefix(r.errorAt, chunkName); level++ {
		r.errorAt = r.Where(level)
	}
	return 1
}

// describe words an error as Redis does.
func (r *runner) describe(s *Script, err error) error {
	problem := "ERR unknown error"
	raised := raisedBy(err)
	if r.meter.err != nil {
		problem = "ERR " + r.meter.err.Error()
	} else if _, isTable := raised.(*lua.LTable); !isTable {
		problem = "ERR " + asText(raised)
	} else if text, ok := field(raised, "err"); ok {
		problem = text
	}
	if r.errorAt == "" {
		return fmt.Errorf("%.1024s script: %s", problem, s.ID[:])
	}
	return fmt.Errorf("%.1024s script: %s, on @%s", problem, s.ID[:], strings.TrimSuffix(r.errorAt, ":")+".")
}

func raisedBy(err error) lua.LValue {
	if raised, ok := errors.AsType[*lua.ApiError](err); ok {
		return raised.Object
	}
	return lua.LNil
}

// field reads a string from a table such as {err = "..."}.
func field(v lua.LValue, name string) (string, bool) {
	table, ok := v.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := table.RawGetString(name).(lua.LString)
	return string(text), ok
}
