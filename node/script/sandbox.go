package script

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

const readOnlyMessage = "Attempt to modify a readonly table"

// openLibraries builds the globals from a list of what is allowed: gopher-lua's functions where those are safe
// and agree with Lua 5.1, and ours for the rest.
func (r *runner) openLibraries() {
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenMath} {
		open(r.LState)
	}
	r.SetTop(0)
	stock := func(name string) *lua.LTable { return r.GetGlobal(name).(*lua.LTable) }
	r.globals = r.baseLibrary(stock("_G"))
	for name, library := range map[string]*lua.LTable{
		"redis": r.redisLibrary(), "string": r.stringLibrary(stock("string")), "table": r.tableLibrary(), "math": r.mathLibrary(stock("math")),
	} {
		r.globals.RawSetString(name, r.freeze(library))
	}
	r.SetMetatable(r.globals, r.library(map[string]func(*runner) int{"__index": (*runner).missingGlobal}))
	r.Env = r.freeze(r.globals)
	r.globals.RawSetString("_G", r.Env)

	ofStrings := r.stringArithmetic()
	ofStrings.RawSetString("__index", r.globals.RawGetString("string"))
	ofStrings.RawSetString("__metatable", r.freeze(r.CreateTable(0, 0)))
	r.SetMetatable(lua.LString(""), ofStrings)
}

func (r *runner) library(functions map[string]func(*runner) int) *lua.LTable {
	library := r.CreateTable(0, len(functions))
	for name, f := range functions {
		library.RawSetString(name, r.function(f))
	}
	return library
}

// borrow adds stock functions to a library, each run after check.
func (r *runner) borrow(library, stock *lua.LTable, check func(*runner), names ...string) {
	for _, name := range names {
		f := stock.RawGetString(name).(*lua.LFunction)
		if check != nil {
			checked, run := *f, f.GFunction
			checked.GFunction = func(l *lua.LState) int { check(r); return run(l) }
			f = &checked
		}
		library.RawSetString(name, f)
	}
}

// freeze returns a view of a table that scripts cannot change.
func (r *runner) freeze(table *lua.LTable) *lua.LTable {
	view := r.CreateTable(0, 0)
	guard := r.library(map[string]func(*runner) int{"__newindex": func(r *runner) int { return r.fail(readOnlyMessage) }})
	guard.RawSetString("__index", table)
	guard.RawSetString("__metatable", lua.LFalse)
	view.Metatable, r.frozen[view] = guard, true
	return view
}

func (r *runner) missingGlobal() int {
	return r.fail("Script attempted to access nonexistent global variable '%s'", asText(r.Get(2)))
}

// checkWritable guards the functions that change a table without asking its metatable.
func (r *runner) checkWritable() {
	if r.frozen[r.CheckTable(1)] {
		r.Error(lua.LString(readOnlyMessage), 0)
	}
}

func (r *runner) result(v lua.LValue) int {
	r.Push(v)
	return 1
}

func (r *runner) results(values ...lua.LValue) int {
	for _, v := range values {
		r.Push(v)
	}
	return len(values)
}

func (r *runner) fail(format string, args ...any) int {
	r.RaiseError("%s", fmt.Sprintf(format, args...))
	return 0
}

func (r *runner) baseLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"tonumber": (*runner).toNumber, "tostring": (*runner).toString, "unpack": (*runner).unpack,
		"pcall": (*runner).protectedCall, "xpcall": (*runner).handledCall, "error": (*runner).raise, "assert": (*runner).assert,
		concatName: (*runner).concat, lengthName: (*runner).length, moduloName: (*runner).modulo, boundName: (*runner).bound,
	})
	r.borrow(library, stock, nil, "getmetatable", "next", "pairs", "rawequal", "rawget", "type")
	r.borrow(library, stock, func(r *runner) {
		if r.Get(1) != lua.LString("#") {
			r.Replace(1, lua.LNumber(r.checkInt(1)))
		}
	}, "select")
	r.borrow(library, stock, (*runner).checkWritable, "rawset", "setmetatable")
	r.borrow(library, stock, func(r *runner) { r.listLength(r.CheckTable(1)) }, "ipairs")
	library.RawSetString("_VERSION", lua.LString(lua.LuaVersion))
	return library
}
