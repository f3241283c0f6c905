package interp

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxProtectedDepth bounds pcall within pcall, as each has a stack of its own.
const maxProtectedDepth = 16

// raise is error.
func (vm *Machine) raise() int {
	problem, level := vm.Get(1), vm.OptionalInt(2, 1)
	if lua.LVCanConvToString(problem) && level > 0 {
		vm.reserve(len(asText(problem)))
		problem = lua.LString(vm.placeOf(level) + asText(problem))
	}
	vm.Error(problem, 0)
	return 0
}

func (vm *Machine) assert() int {
	if lua.LVAsBool(vm.CheckAny(1)) {
		return vm.GetTop()
	}
	problem := "assertion failed!"
	if vm.Get(2) != lua.LNil {
		problem = vm.ArgText(2)
	}
	vm.Error(lua.LString(vm.placeOf(1)+problem), 0)
	return 0
}

// placeOf starts a message with the line of a caller, if that is a Lua function.
func (vm *Machine) placeOf(level int) string {
	if place := vm.Where(level); strings.HasPrefix(place, chunkName) {
		return place + " "
	}
	return ""
}

// protect calls the function at the bottom of the stack with the rest, and leaves its results, or returns its error.
//
// The call gets a stack of its own. On an error gopher-lua closes either all the upvalues of a stack or none, so
// on a shared one it would part the caller's closures from their variables, or leave the callee's pointing at others.
func (vm *Machine) protect() (problem lua.LValue, ok bool) {
	if vm.protected == maxProtectedDepth {
		vm.Fail("stack overflow")
	}
	caller, callee := vm.LState, vm.takeStack()
	caller.XMoveTo(callee, caller.GetTop())
	vm.LState = callee
	vm.protected++
	err := vm.callProtected(callee.GetTop()-1, lua.MultRet, nil)
	vm.protected--
	if vm.LState = caller; err != nil {
		return raisedBy(err), false
	}
	callee.XMoveTo(caller, callee.GetTop())
	vm.spareStacks = append(vm.spareStacks, callee)
	return nil, true
}

// callProtected also catches what escapes PCall: with a full stack, gopher-lua panics again as it handles the error.
func (vm *Machine) callProtected(args, results int, handler *lua.LFunction) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = &lua.ApiError{Object: lua.LString("stack overflow")}
		}
	}()
	return vm.PCall(args, results, handler)
}

// protectedCall is pcall. As in Redis, it gives a command's error as its text.
func (vm *Machine) protectedCall() int {
	vm.CheckAny(1)
	problem, ok := vm.protect()
	if text, isReply := Field(problem, "err"); isReply {
		problem = lua.LString(text)
	}
	return vm.outcome(problem, ok)
}

// handledCall is xpcall.
func (vm *Machine) handledCall() int {
	handler := vm.CheckAny(2)
	vm.SetTop(1)
	problem, ok := vm.protect()
	if !ok {
		vm.Results(handler, problem)
		if _, handled := vm.protect(); handled {
			problem = vm.Get(1)
		} else {
			problem = lua.LString("error in error handling")
		}
	}
	return vm.outcome(problem, ok)
}

func (vm *Machine) outcome(problem lua.LValue, ok bool) int {
	if !ok {
		return vm.Results(lua.LFalse, problem)
	}
	vm.Insert(lua.LTrue, 1)
	return vm.GetTop()
}

// noteError runs where an error is raised, while its line is still known.
func (vm *Machine) noteError() int {
	vm.errorAt = ""
	for level := 1; level < maxCallDepth && !strings.HasPrefix(vm.errorAt, chunkName); level++ {
		vm.errorAt = vm.Where(level)
	}
	return 1
}

func raisedBy(err error) lua.LValue {
	if raised, ok := errors.AsType[*lua.ApiError](err); ok {
		return raised.Object
	}
	return lua.LNil
}

// describe words an error as Redis does.
func (vm *Machine) describe(err error) *Failure {
	problem := "ERR unknown error"
	raised := raisedBy(err)
	if vm.meter.err != nil {
		problem = "ERR " + vm.meter.err.Error()
	} else if _, isTable := raised.(*lua.LTable); !isTable {
		problem = "ERR " + asText(raised)
	} else if text, ok := Field(raised, "err"); ok {
		problem = text
	}
	return &Failure{Problem: problem, Place: strings.TrimSuffix(vm.errorAt, ":")}
}

// Fail raises an error at the caller's line. It does not return.
func (vm *Machine) Fail(format string, args ...any) int {
	vm.Error(lua.LString(vm.placeOf(1)+fmt.Sprintf(format, args...)), 0)
	return 0
}

// ArgError replaces gopher-lua's, to have Lua's words.
func (vm *Machine) ArgError(i int, problem string) {
	name := "?"
	if frame, ok := vm.GetStack(0); ok && vm.placeOf(1) != "" {
		_, _ = vm.GetInfo("n", frame, lua.LNil) // it fails only for an unknown letter
		name = frame.Name
	}
	vm.Fail("bad argument #%d to '%s' (%s)", i, name, problem)
}

// TypeError is an ArgError for a value of the wrong type.
func (vm *Machine) TypeError(i int, want lua.LValueType) {
	got := vm.Get(i).Type().String()
	if i > vm.GetTop() {
		got = "no value"
	}
	vm.ArgError(i, want.String()+" expected, got "+got)
}
