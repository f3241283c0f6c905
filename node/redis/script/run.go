package script

import (
	"fmt"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

const (
	maxInternedBytes = 10
	// maxHoldSteps is shared by the scripts that run under one hold of a shard's lock, which replication waits for.
	maxHoldSteps = 2 * interp.MaxSteps
	// maxHoldItems bounds the items for which they earn more.
	maxHoldItems = interp.MaxListItems
	// After more work than this a runner's stacks may hold much, so it is not used again.
	maxReusedSteps = interp.MaxSteps / 10
)

// A runner is an interpreter with Redis's libraries.
type runner struct {
	*interp.Machine
	json             *cjson
	keyList, argList inputList // KEYS and ARGV
	interned         [256]lua.LValue

	// These are for one run.
	keys     [][]byte
	slot     int // of the keys
	readOnly bool
	env      command.Env // of the commands that it calls
	call     command.Call
	refusal  []byte // see keepRefusal

	words [][]byte
	text  []byte
}

var runners = sync.Pool{New: func() any { return newRunner() }}

func newRunner() *runner {
	r := &runner{Machine: interp.New()}
	r.json, r.keyList, r.argList = newCJSON(r), r.newInputList(), r.newInputList()
	r.Define("KEYS", r.keyList.LTable)
	r.Define("ARGV", r.argList.LTable)
	for name, library := range map[string]*lua.LTable{
		"redis": r.redisLibrary(), "bit": r.bitLibrary(), "struct": r.structLibrary(), "cjson": r.json.library(),
	} {
		r.Define(name, r.Freeze(library))
	}
	return r
}

func (r *runner) library(functions map[string]func(*runner) int) *lua.LTable {
	library := r.CreateTable(0, len(functions))
	for name, f := range functions {
		library.RawSetString(name, r.NewFunction(func(*lua.LState) int { return f(r) }))
	}
	return library
}

// Run is the handler of a call of EVAL or its kin whose number of keys has been checked.
// As in Redis, the writes made before an error stay.
func (s *Script) Run(c *command.Call) error {
	expected, start := int(s.longReplyBytes.Load()), len(c.Out)
	if expected > 0 && c.Postpone != nil && c.Postpone(c, expected) {
		return nil
	}
	r := runners.Get().(*runner)
	count, _ := command.ParseInt(c.Args[2])
	r.keys, r.slot, r.readOnly = c.Args[3:][:count], c.Slot, s.readOnly || !c.Command.Write
	buffers := command.Env{Reply: command.Reply{Out: r.env.Out}, Collection: r.env.Collection}
	r.env = *c.Env
	r.env.Reply, r.env.Collection = buffers.Reply, buffers.Collection
	err := r.run(s, c.Args[3+count:], &c.ScriptWork, &c.Reply)
	r.reportRefusal(c, err)
	if size := len(c.Out) - start; size > budget.PieceBytes {
		s.longReplyBytes.Store(int64(size))
	} else if expected > 0 && err == nil {
		s.longReplyBytes.Store(0)
	}
	if r.Steps() < maxReusedSteps {
		r.keys, r.env, r.call = nil, command.Env{Reply: r.env.Reply, Collection: r.env.Collection}, command.Call{}
		runners.Put(r)
	}
	return err
}

var errManyArguments = fmt.Errorf("ERR a script can have at most %d keys and as many arguments", interp.MaxValues)

// run adds its work to that spent.
func (r *runner) run(s *Script, args [][]byte, spent *command.ScriptWork, out *command.Reply) error {
	if max(len(r.keys), len(args)) > interp.MaxValues {
		return errManyArguments
	}
	givenBytes := r.setList(&r.keyList, r.keys) + r.setList(&r.argList, args)
	r.json.reset()
	left := command.ScriptWork{Steps: maxHoldSteps - spent.Steps, Items: maxHoldItems - spent.Items}
	value, failure := r.Run(s.program, left, givenBytes)
	work := r.Spent()
	spent.Steps += work.Steps
	spent.Items += work.Items
	switch {
	case failure == nil:
		return reply(out, value, spent)
	case failure.Place == "":
		return fmt.Errorf("%.1024s script: %s", failure.Problem, s.ID[:])
	}
	return fmt.Errorf("%.1024s script: %s, on @%s.", failure.Problem, s.ID[:], failure.Place) //nolint:staticcheck // Redis's words
}

// usualInputs is how many keys, or arguments, a script can be given without allocating a list for them.
const usualInputs = 16

// An inputList is a table that each run fills afresh.
type inputList struct {
	*lua.LTable
	empty lua.LTable // has room for usualInputs, which every run uses again
}

func (r *runner) newInputList() inputList {
	return inputList{r.NewTable(), *r.CreateTable(usualInputs, 0)}
}

// setList leaves nothing of what the last script did to the list.
func (r *runner) setList(list *inputList, words [][]byte) (bytes int) {
	*list.LTable = list.empty
	for i, word := range words {
		list.RawSetInt(i+1, r.intern(word))
		bytes += len(word)
	}
	return bytes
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
