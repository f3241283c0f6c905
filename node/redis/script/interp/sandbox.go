package interp

import (
	lua "github.com/yuin/gopher-lua"
)

const readOnlyMessage = "Attempt to modify a readonly table"

// openLibraries builds the globals from a list of what is allowed: gopher-lua's functions where those are safe
// and agree with Lua 5.1, and ours for the rest.
func (vm *Machine) openLibraries() {
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenMath} {
		open(vm.LState)
	}
	vm.SetTop(0)
	stock := func(name string) *lua.LTable { return vm.GetGlobal(name).(*lua.LTable) }
	vm.globals = vm.baseLibrary(stock("_G"))
	for name, library := range map[string]*lua.LTable{
		"string": vm.stringLibrary(stock("string")), "table": vm.tableLibrary(), "math": vm.mathLibrary(stock("math")),
	} {
		vm.globals.RawSetString(name, vm.Freeze(library))
	}
	vm.SetMetatable(vm.globals, vm.library(map[string]func(*Machine) int{"__index": (*Machine).missingGlobal}))
	vm.Env = vm.Freeze(vm.globals)
	vm.globals.RawSetString("_G", vm.Env)

	ofStrings := vm.stringArithmetic()
	ofStrings.RawSetString("__index", vm.globals.RawGetString("string"))
	ofStrings.RawSetString("__metatable", vm.Freeze(vm.CreateTable(0, 0)))
	vm.SetMetatable(lua.LString(""), ofStrings)
}

func (vm *Machine) library(functions map[string]func(*Machine) int) *lua.LTable {
	library := vm.CreateTable(0, len(functions))
	for name, f := range functions {
		library.RawSetString(name, vm.Function(f))
	}
	return library
}

// borrow adds stock functions to a library, each run after check.
func (vm *Machine) borrow(library, stock *lua.LTable, check func(*Machine), names ...string) {
	for _, name := range names {
		f := stock.RawGetString(name).(*lua.LFunction)
		if check != nil {
			checked, run := *f, f.GFunction
			checked.GFunction = func(l *lua.LState) int { check(vm); return run(l) }
			f = &checked
		}
		library.RawSetString(name, f)
	}
}

// Freeze returns a view of a table that scripts cannot change.
func (vm *Machine) Freeze(table *lua.LTable) *lua.LTable {
	view := vm.CreateTable(0, 0)
	guard := vm.library(map[string]func(*Machine) int{"__newindex": func(vm *Machine) int { return vm.Fail(readOnlyMessage) }})
	guard.RawSetString("__index", table)
	guard.RawSetString("__metatable", lua.LFalse)
	view.Metatable, vm.frozen[view] = guard, table
	return view
}

func (vm *Machine) missingGlobal() int {
	return vm.Fail("Script attempted to access nonexistent global variable '%s'", asText(vm.Get(2)))
}

// checkWritable guards the functions that change a table without asking its metatable.
func (vm *Machine) checkWritable() {
	if vm.frozen[vm.CheckTable(1)] != nil {
		vm.Error(lua.LString(readOnlyMessage), 0)
	}
}

// Result returns one value from a library function.
func (vm *Machine) Result(v lua.LValue) int {
	vm.Push(v)
	return 1
}

// Results returns several.
func (vm *Machine) Results(values ...lua.LValue) int {
	for _, v := range values {
		vm.Push(v)
	}
	return len(values)
}

func (vm *Machine) baseLibrary(stock *lua.LTable) *lua.LTable {
	library := vm.library(map[string]func(*Machine) int{
		"tonumber": (*Machine).toNumber, "tostring": (*Machine).toString, "unpack": (*Machine).unpack,
		"pcall": (*Machine).protectedCall, "xpcall": (*Machine).handledCall, "error": (*Machine).raise, "assert": (*Machine).assert,
		concatName: (*Machine).concat, lengthName: (*Machine).length, moduloName: (*Machine).modulo, boundName: (*Machine).bound,
	})
	vm.borrow(library, stock, nil, "getmetatable", "next", "pairs", "rawequal", "rawget", "type")
	vm.borrow(library, stock, func(vm *Machine) {
		if vm.Get(1) != lua.LString("#") {
			vm.Replace(1, lua.LNumber(vm.ArgInt(1)))
		}
	}, "select")
	vm.borrow(library, stock, (*Machine).checkWritable, "rawset", "setmetatable")
	nextItem := vm.Function((*Machine).nextItem)
	library.RawSetString("ipairs", vm.Function(func(vm *Machine) int { return vm.Results(nextItem, vm.CheckTable(1), lua.LNumber(0)) }))
	library.RawSetString("_VERSION", lua.LString(lua.LuaVersion))
	return library
}
