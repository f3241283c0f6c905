package script

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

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
