package interp

import (
	"math"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

func (vm *Machine) mathLibrary(stock *lua.LTable) *lua.LTable {
	library := vm.library(map[string]func(*Machine) int{"random": (*Machine).draw, "randomseed": (*Machine).seed})
	vm.borrow(library, stock, coerce(1, maxStackValues), "abs", "acos", "asin", "atan", "atan2", "ceil", "cos", "cosh", "deg", "exp",
		"floor", "fmod", "frexp", "ldexp", "log", "log10", "max", "min", "modf", "pow", "rad", "sin", "sinh", "sqrt", "tan", "tanh")
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	library.RawSetString("pi", lua.LNumber(math.Pi))
	return library
}

func (vm *Machine) seed() int {
	vm.random = rand.New(rand.NewPCG(math.Float64bits(vm.ArgNumber(1)), 0))
	return 0
}

// draw is math.random. A seed lasts only for its script.
func (vm *Machine) draw() int {
	fraction := rand.Float64()
	if vm.random != nil {
		fraction = vm.random.Float64()
	}
	if vm.GetTop() == 0 {
		return vm.Result(lua.LNumber(fraction))
	}
	least, most := 1.0, math.Trunc(vm.ArgNumber(vm.GetTop()))
	if vm.GetTop() > 1 {
		least = math.Trunc(vm.ArgNumber(1))
	}
	if least > most {
		vm.ArgError(vm.GetTop(), "interval is empty")
	}
	return vm.Result(lua.LNumber(least + math.Floor(fraction*(most-least+1))))
}
