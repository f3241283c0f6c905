package script

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

const readOnlyMessage = "Attempt to modify a readonly table"

// openLibraries builds the globals from a list of what is allowed: gopher-lua's functions where those are safe
// and agree with Lua 5.1, and ours for the rest.
func (r *runner) openLibraries() {
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenString, lua.OpenTable, lua.OpenMath} {
		open(r.LState)
	}
	r.SetTop(0)
	stock := func(name string) *lua.LTable { return r.GetGlobal(name).(*lua.LTable) }
	r.globals = r.baseLibrary(stock("_G"))
	for name, library := range map[string]*lua.LTable{
		"redis": r.redisLibrary(), "string": r.stringLibrary(stock("string")), "table": r.tableLibrary(stock("table")), "math": r.mathLibrary(stock("math")),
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

func (r *runner) fail(format string, args ...any) int {
	r.RaiseError(format, args...)
	return 0
}

func (r *runner) baseLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"tonumber": (*runner).toNumber, "tostring": (*runner).toString, "pcall": (*runner).protectedCall, "error": (*runner).raise,
		concatName: (*runner).concat, lengthName: (*runner).length,
	})
	r.borrow(library, stock, nil, "assert", "getmetatable", "next", "pairs", "rawequal", "rawget", "select", "type")
	r.borrow(library, stock, func(r *runner) { r.raised = true }, "xpcall")
	r.borrow(library, stock, (*runner).checkWritable, "rawset", "setmetatable")
	r.borrow(library, stock, func(r *runner) { r.charge(r.listLength(r.CheckTable(1))) }, "ipairs", "unpack")
	library.RawSetString("_VERSION", lua.LString(lua.LuaVersion))
	return library
}

func (r *runner) raise() int {
	problem, level := r.Get(1), r.OptInt(2, 1)
	if lua.LVCanConvToString(problem) && level > 0 {
		r.reserve(len(asText(problem)))
		problem = lua.LString(asText(problem))
	}
	r.Error(problem, min(level, 1))
	return 0
}

// protectedCall is pcall. As in Redis, it gives a command's error as its text.
func (r *runner) protectedCall() int {
	r.CheckAny(1)
	err := r.PCall(r.GetTop()-1, lua.MultRet, r.onError)
	if err == nil {
		r.Insert(lua.LTrue, 1)
		return r.GetTop()
	}
	r.raised = true
	problem := raisedBy(err)
	if text, ok := field(problem, "err"); ok {
		problem = lua.LString(text)
	}
	return r.result(lua.LFalse) + r.result(problem)
}

func (r *runner) length() int {
	switch v := r.Get(1).(type) {
	case lua.LString:
		return r.result(lua.LNumber(len(v)))
	case *lua.LTable:
		return r.result(lua.LNumber(r.listLength(v)))
	}
	return r.fail("attempt to get length of a %s value", r.Get(1).Type())
}

func (r *runner) listLength(list *lua.LTable) int {
	length := list.Len()
	if length > maxListItems {
		r.fail("a list can have at most %d items in a script", maxListItems)
	}
	return length
}

func (r *runner) tableLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{"concat": (*runner).joinList})
	checkList := func(r *runner) {
		r.checkWritable()
		r.charge(r.listLength(r.CheckTable(1)) / stepBytes)
	}
	r.borrow(library, stock, checkList, "getn", "maxn", "insert", "remove")
	r.borrow(library, stock, func(r *runner) { checkList(r); r.chargeSort(r.CheckTable(1)) }, "sort")
	return library
}

// chargeSort counts about log n comparisons of each item, which for strings go by their length.
func (r *runner) chargeSort(list *lua.LTable) {
	list.ForEach(func(_, item lua.LValue) {
		text, _ := item.(lua.LString)
		r.charge(8 + len(text)/8)
	})
}

func (r *runner) mathLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{"random": (*runner).draw, "randomseed": (*runner).seed})
	r.borrow(library, stock, coerce(1, maxStackValues), "abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "deg", "exp",
		"floor", "fmod", "frexp", "ldexp", "log", "log10", "max", "min", "modf", "pow", "rad", "sin", "sinh", "sqrt", "tan", "tanh")
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	library.RawSetString("pi", lua.LNumber(math.Pi))
	return library
}

func (r *runner) seed() int {
	r.random = rand.New(rand.NewPCG(math.Float64bits(r.checkNumber(1)), 0))
	return 0
}

// draw is math.random. A seed lasts only for its script.
func (r *runner) draw() int {
	fraction := rand.Float64()
	if r.random != nil {
		fraction = r.random.Float64()
	}
	if r.GetTop() == 0 {
		return r.result(lua.LNumber(fraction))
	}
	least, most := 1.0, math.Trunc(r.checkNumber(r.GetTop()))
	if r.GetTop() > 1 {
		least = math.Trunc(r.checkNumber(1))
	}
	if least > most {
		r.ArgError(r.GetTop(), "interval is empty")
	}
	return r.result(lua.LNumber(least + math.Floor(fraction*(most-least+1))))
}
