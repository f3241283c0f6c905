package script

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
)

const (
	maxCallDepth     = 200
	maxInternedBytes = 10
	maxStackValues   = 2 * maxListItems
)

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
	keys     [][]byte
	slot     int // of the keys
	readOnly bool
	env      command.Env // of the commands that it calls
	call     command.Call
	random   *rand.Rand // nil unless seeded
	errorAt  string     // "user_script:3:"
	replyEnd int

	words [][]byte
	text  []byte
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

// Run is the handler of a call of EVAL or its kin whose number of keys has been checked.
// As in Redis, the writes made before an error stay.
func (s *Script) Run(c *command.Call) error {
	r := runners.Get().(*runner)
	count, _ := command.ParseInt(c.Args[2])
	r.keys, r.slot, r.readOnly, r.random, r.errorAt = c.Args[3:][:count], c.Slot, s.readOnly || !c.Command.Write, nil, ""
	replies := command.Reply{Out: r.env.Out}
	r.env = *c.Env
	r.env.Reply = replies
	r.meter.start(maxHoldSteps - c.ScriptSteps)
	err := r.run(s, c.Args[3+count:], &c.Reply)
	if err != nil {
		r.LState = r.takeStack() // after an error gopher-lua can leave upvalues open
	}
	c.ScriptSteps += r.meter.steps
	// After heavy work the stacks may hold much.
	if r.meter.steps < maxLapSteps {
		r.keys, r.env, r.call = nil, command.Env{Reply: r.env.Reply}, command.Call{}
		runners.Put(r)
	}
	return err
}

var errLongArgument = fmt.Errorf("ERR a script's keys and arguments can be at most %d, of %d bytes each", maxListItems, maxStringBytes)

func (r *runner) run(s *Script, args [][]byte, out *command.Reply) error {
	if !r.setList("KEYS", r.keys) || !r.setList("ARGV", args) {
		return errLongArgument
	}
	main := r.NewFunctionFromProto(s.proto)
	if !s.assignsGlobal {
		main.Env = r.globals
	}
	r.Push(main)
	if err := r.callProtected(0, 1, r.onError); err != nil || r.meter.err != nil {
		return r.describe(s, err)
	}
	result := r.Get(-1)
	r.SetTop(0)
	r.replyEnd = len(out.Out) + maxReplyBytes
	return r.appendReply(out, result, 0)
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
