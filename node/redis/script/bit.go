package script

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

// bitLibrary is LuaBitOp. It works on 32 bits, and gives signed results.
func (r *runner) bitLibrary() *lua.LTable {
	return r.library(map[string]func(*runner) int{
		"tobit":   unary(func(a uint32) uint32 { return a }),
		"bnot":    unary(func(a uint32) uint32 { return ^a }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(a, b uint32) uint32 { return a & b }),
		"bor":     fold(func(a, b uint32) uint32 { return a | b }),
		"bxor":    fold(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  shift(func(a uint32, n int) uint32 { return a << n }),
		"rshift":  shift(func(a uint32, n int) uint32 { return a >> n }),
		"arshift": shift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
		"rol":     shift(bits.RotateLeft32),
		"ror":     shift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
		"tohex":   (*runner).toHex,
	})
}

// argBits rounds to even and wraps around: the addition leaves the integer in the low bits of the mantissa.
func (r *runner) argBits(i int) uint32 {
	return uint32(math.Float64bits(r.ArgNumber(i) + (1<<52 + 1<<51)))
}

func (r *runner) resultBits(a uint32) int { return r.Result(lua.LNumber(int32(a))) }

func unary(apply func(uint32) uint32) func(*runner) int {
	return func(r *runner) int { return r.resultBits(apply(r.argBits(1))) }
}

func fold(apply func(a, b uint32) uint32) func(*runner) int {
	return func(r *runner) int {
		r.Charge(r.GetTop())
		a := r.argBits(1)
		for i := r.GetTop(); i > 1; i-- {
			a = apply(a, r.argBits(i))
		}
		return r.resultBits(a)
	}
}

func shift(apply func(uint32, int) uint32) func(*runner) int {
	return func(r *runner) int { return r.resultBits(apply(r.argBits(1), int(r.argBits(2)%32))) }
}

// toHex gives so many of the last digits, in upper case for a negative number of them.
func (r *runner) toHex() int {
	a, format, digits := r.argBits(1), "%08x", 8
	if r.GetTop() > 1 {
		digits = int(int32(r.argBits(2)))
	}
	if digits < 0 {
		format, digits = "%08X", -digits
	}
	return r.Result(lua.LString(fmt.Sprintf(format, a)[8-min(digits, 8):]))
}
