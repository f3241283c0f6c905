package script

import (
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxProtectedDepth bounds pcall within pcall, as each has a stack of its own.
const maxProtectedDepth = 16

// raise is error.
func (r *runner) raise() int {
	problem, level := r.Get(1), r.optInt(2, 1)
	if lua.LVCanConvToString(problem) && level > 0 {
		r.reserve(len(asText(problem)))
		problem = lua.LString(r.placeOf(level) + asText(problem))
	}
	r.Error(problem, 0)
	return 0
}

func (r *runner) assert() int {
	if lua.LVAsBool(r.CheckAny(1)) {
		return r.GetTop()
	}
	problem := "assertion failed!"
	if r.Get(2) != lua.LNil {
		problem = r.checkText(2)
	}
	r.Error(lua.LString(r.placeOf(1)+problem), 0)
	return 0
}

// placeOf starts a message with the line of a caller, if that is a Lua function.
func (r *runner) placeOf(level int) string {
	if place := r.Where(level); strings.HasPrefix(place, chunkName) {
		return place + " "
	}
	return ""
}

// protect calls the function at the bottom of the stack with the rest, and leaves its results, or returns its error.
//
// The call gets a stack of its own. On an error gopher-lua closes either all the upvalues of a stack or none, so
// on a shared one it would part the caller's closures from their variables, or leave the callee's pointing at others.
func (r *runner) protect() (problem lua.LValue, ok bool) {
	if r.protected == maxProtectedDepth {
		r.fail("stack overflow")
	}
	caller, callee := r.LState, r.takeStack()
	caller.XMoveTo(callee, caller.GetTop())
	r.LState = callee
	r.protected++
	err := r.callProtected(callee.GetTop()-1, lua.MultRet, nil)
	r.protected--
	if r.LState = caller; err != nil {
		return raisedBy(err), false
	}
	callee.XMoveTo(caller, callee.GetTop())
	r.spareStacks = append(r.spareStacks, callee)
	return nil, true
}

// callProtected also catches what escapes PCall: with a full stack, gopher-lua panics again as it handles the error.
func (r *runner) callProtected(args, results int, handler *lua.LFunction) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = &lua.ApiError{Object: lua.LString("stack overflow")}
		}
	}()
	return r.PCall(args, results, handler)
}

// protectedCall is pcall. As in Redis, it gives a command's error as its text.
func (r *runner) protectedCall() int {
	r.CheckAny(1)
	problem, ok := r.protect()
	if text, isReply := field(problem, "err"); isReply {
		problem = lua.LString(text)
	}
	return r.outcome(problem, ok)
}

// handledCall is xpcall.
func (r *runner) handledCall() int {
	handler := r.CheckAny(2)
	r.SetTop(1)
	problem, ok := r.protect()
	if !ok {
		r.results(handler, problem)
		if _, handled := r.protect(); handled {
			problem = r.Get(1)
		} else {
			problem = lua.LString("error in error handling")
		}
	}
	return r.outcome(problem, ok)
}

func (r *runner) outcome(problem lua.LValue, ok bool) int {
	if !ok {
		return r.results(lua.LFalse, problem)
	}
	r.Insert(lua.LTrue, 1)
	return r.GetTop()
}

// noteError runs where an error is raised, while its line is still known.
func (r *runner) noteError() int {
	r.errorAt = ""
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
