package script

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	maxCallDepth     = 200
	maxInternedBytes = 10
	maxStackValues   = 2 * maxListItems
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
	// OnUnknown is told of each command that the script calls in vain.
	OnUnknown func(name []byte)
}

// A runner is an interpreter with its libraries.
type runner struct {
	*lua.LState // the stack in use
	spareStacks []*lua.LState
	protected   int // calls of pcall under way

	meter    meter
	globals  *lua.LTable          // what scripts see through Env
	frozen   map[*lua.LTable]bool // the read-only views
	onError  *lua.LFunction
	interned [256]lua.LValue

	// These are for one run.
	call     Call
	key      ringbuf.Key
	random   *rand.Rand // nil unless seeded
	errorAt  string     // "user_script:3:"
	replyEnd int

	words       [][]byte
	text, reply []byte
}

var runners = sync.Pool{New: func() any { return newRunner() }}

func newRunner() *runner {
	r := &runner{frozen: map[*lua.LTable]bool{}, LState: newState()}
	r.meter.Context = context.Background()
	r.onError = r.function((*runner).noteError)
	r.openLibraries()
	r.SetContext(&r.meter)
	return r
}

func newState() *lua.LState {
	return lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, RegistrySize: 256, RegistryGrowStep: 1024, RegistryMaxSize: maxStackValues,
	})
}

// takeStack returns an empty stack that shares the libraries and the meter.
func (r *runner) takeStack() *lua.LState {
	if last := len(r.spareStacks) - 1; last >= 0 {
		stack := r.spareStacks[last]
		r.spareStacks[last], r.spareStacks = nil, r.spareStacks[:last]
		return stack
	}
	stack := newState()
	stack.G, stack.Env = r.G, r.Env
	stack.SetContext(&r.meter)
	return stack
}

func (r *runner) function(f func(*runner) int) *lua.LFunction {
	return r.NewFunction(func(*lua.LState) int { return f(r) })
}

// Run appends the script's reply. As in Redis, the writes made before an error stay.
func (s *Script) Run(call *Call, out []byte) []byte {
	r := runners.Get().(*runner)
	r.call, r.random, r.errorAt = *call, nil, ""
	r.call.ReadOnly, r.call.RESP3, r.call.Key = call.ReadOnly || s.readOnly, false, &r.key
	r.meter.start(call.Allowance.left(call.Shard))
	reply, err := r.run(s, call.RESP3, out)
	if err != nil {
		// After an error gopher-lua can leave upvalues open.
		reply, r.LState = redcon.AppendError(out, err.Error()), r.takeStack()
	}
	call.Allowance.steps += r.meter.steps
	// After heavy work the stacks may hold much.
	if r.meter.steps < maxLapSteps {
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
	main := r.NewFunctionFromProto(s.proto)
	if !s.assignsGlobal {
		main.Env = r.globals
	}
	r.Push(main)
	if err := r.callProtected(0, 1, r.onError); err != nil || r.meter.err != nil {
		return nil, r.describe(s, err)
	}
	result := r.Get(-1)
	r.SetTop(0)
	r.replyEnd = len(out) + maxReplyBytes
	return r.appendReply(out, result, resp3, 0)
}

func (r *runner) setList(name string, words [][]byte) (ok bool) {
	list := r.CreateTable(len(words), 0)
	for i, word := range words {
		if i == maxListItems || len(word) > maxStringBytes {
			return false
		}
		list.RawSetInt(i+1, r.intern(word))
	}
	r.globals.RawSetString(name, list)
	return true
}

// intern spares the two allocations of a very short string that was seen lately. A limiter passes the same numbers in every call.
func (r *runner) intern(word []byte) lua.LValue {
	if len(word) > maxInternedBytes {
		return lua.LString(word)
	}
	var hash byte
	for _, c := range word {
		hash = hash*31 + c
	}
	if text, ok := r.interned[hash].(lua.LString); !ok || string(text) != string(word) {
		r.interned[hash] = lua.LString(word)
	}
	return r.interned[hash]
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
