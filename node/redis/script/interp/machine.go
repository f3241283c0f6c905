// Package interp is a bounded Lua 5.1, and holds every patch that makes one of gopher-lua.
//
// gopher-lua has no limits of its own, so a meter (see meter.go) stops a script that has done too much work, and
// whatever could take much time or memory in one step is replaced or checked beforehand. So is whatever it does
// differently from Lua 5.1: rewrite.go mends the language, and the other files its libraries. bench/e2e/compat compares
// the result with Redis.
//
// A script sees no file, process or network. Everything that it shares with other scripts is read-only, and a stack
// on which an error was raised is not used again.
package interp

import (
	"context"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// Bounds on a script's values.
const (
	MaxStringBytes = value.MaxBytes
	MaxListItems   = 250_000 // more than a log of 100,000 calls with its scores
	MaxValues      = 8190    // passed or returned at once
)

const (
	maxCallDepth   = 200
	maxStackValues = 2 * MaxValues
	// arrayItems is how much of a list gopher-lua keeps in an array, which it fills up to any index in one step.
	// The rest is in its map, where its Len, RawGetInt and Remove do not look.
	arrayItems = MaxValues + 1
)

// gopher-lua takes these as globals.
func init() {
	lua.MaxArrayIndex = arrayItems + 1
	lua.CompatVarArg = false // or every run builds an "arg" table
}

// A Machine is an interpreter with its libraries. It runs one script at a time.
type Machine struct {
	*lua.LState // the stack in use
	spareStacks []*lua.LState
	protected   int // calls of pcall under way

	meter   meter
	globals *lua.LTable                 // what scripts see through Env
	frozen  map[*lua.LTable]*lua.LTable // what each read-only view shows
	onError *lua.LFunction

	linked      map[*Program]*lua.LFunction
	linkedBytes int
	twins       map[lua.LValue]*lua.LFunction // see ForEffect

	// These are for one run.
	random  *rand.Rand // nil unless seeded
	errorAt string     // "user_script:3:"
}

// New has the base functions, string, table and math.
func New() *Machine {
	vm := &Machine{
		LState: newState(), frozen: map[*lua.LTable]*lua.LTable{},
		linked: map[*Program]*lua.LFunction{}, twins: map[lua.LValue]*lua.LFunction{},
	}
	vm.meter.Context = context.Background()
	vm.onError = vm.Function((*Machine).noteError)
	vm.openLibraries()
	vm.SetContext(&vm.meter)
	return vm
}

func newState() *lua.LState {
	return lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCallDepth, RegistrySize: 256, RegistryGrowStep: 1024, RegistryMaxSize: maxStackValues,
	})
}

// takeStack returns an empty stack that shares the libraries and the meter.
func (vm *Machine) takeStack() *lua.LState {
	if last := len(vm.spareStacks) - 1; last >= 0 {
		stack := vm.spareStacks[last]
		vm.spareStacks[last], vm.spareStacks = nil, vm.spareStacks[:last]
		return stack
	}
	stack := newState()
	stack.G, stack.Env = vm.G, vm.Env
	stack.SetContext(&vm.meter)
	return stack
}

// Function makes a library function.
func (vm *Machine) Function(f func(*Machine) int) *lua.LFunction {
	return vm.NewFunction(func(*lua.LState) int { return f(vm) })
}

// Define sets a global, before the first run. A table must come from Freeze, or be emptied for each script.
func (vm *Machine) Define(name string, v lua.LValue) { vm.globals.RawSetString(name, v) }

// A Failure is why a script ended without a result.
type Failure struct {
	Problem string // starts with an error code, such as ERR
	Place   string // "user_script:3", if it is known
}

// Run stops the program when it has spent the allowance, of which it gets MaxSteps at most.
// givenBytes is the size of the strings that it starts with.
func (vm *Machine) Run(p *Program, limit command.ScriptWork, givenBytes int) (lua.LValue, *Failure) {
	vm.random, vm.errorAt = nil, ""
	vm.meter.start(limit)
	defer vm.meter.stopTiming()
	vm.meter.receive(givenBytes)
	vm.Push(vm.mainOf(p))
	if err := vm.callProtected(0, 1, vm.onError); err != nil || vm.meter.err != nil {
		vm.LState = vm.takeStack() // after an error gopher-lua can leave upvalues open
		return nil, vm.describe(err)
	}
	result := vm.Get(-1)
	vm.SetTop(0)
	return result, nil
}

// Steps is the work of the last run. It is 0 for a short one.
func (vm *Machine) Steps() int { return max(vm.meter.steps, vm.meter.bytes/StepBytes) }

// Spent is what the last run took of its allowance.
func (vm *Machine) Spent() command.ScriptWork {
	return command.ScriptWork{Steps: vm.meter.unearned(), Items: vm.meter.items}
}
