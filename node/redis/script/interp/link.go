package interp

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// Globals and libraries cannot change, so a Machine runs its own copy of a program, in which each that it names is a
// constant. Otherwise "redis.call" is four look-ups in maps.
//
// This depends on gopher-lua's private bytecode, so it is kept only while it saves 15% of a script's processor time. It
// saves 28% of redis_rate's script, and about 15% of Upstash's sliding window and of a bare INCR and PEXPIRE.

// maxLinkedBytes bounds the programs that a Machine has linked. One of over a quarter of that runs as it is.
const maxLinkedBytes = 1 << 20

// An instruction is gopher-lua's: 6 bits of operation, 8 of A, and then either 9 each of C and B, or 18 of Bx.
type instruction uint32

const (
	constantBit = 1 << 8 // in B or C
	maxBx       = 1<<18 - 1
)

func (i instruction) op() int   { return int(i >> 26) }
func (i instruction) a() int    { return int(i >> 18 & 0xff) }
func (i instruction) b() int    { return int(i & 0x1ff) }
func (i instruction) c() int    { return int(i >> 9 & 0x1ff) }
func (i instruction) bx() int   { return int(i & maxBx) }
func (i instruction) jump() int { return i.bx() - maxBx/2 }

// mainOf returns the function that runs a program.
func (vm *Machine) mainOf(p *Program) *lua.LFunction {
	if main := vm.linked[p]; main != nil {
		return main
	}
	if p.Bytes > maxLinkedBytes/4 {
		return vm.NewFunctionFromProto(p.proto)
	}
	if vm.linkedBytes += p.Bytes; vm.linkedBytes > maxLinkedBytes {
		clear(vm.linked)
		vm.linkedBytes = p.Bytes
	}
	vm.linked[p] = vm.NewFunctionFromProto(vm.link(p.proto))
	return vm.linked[p]
}

// ForEffect gives a library function a cheaper twin, for calls whose results are dropped.
func (vm *Machine) ForEffect(f lua.LValue, twin *lua.LFunction) { vm.twins[f] = twin }

// link replaces instructions one for one, so that jumps, lines and the count of steps stay as they are.
func (vm *Machine) link(original *lua.FunctionProto) *lua.FunctionProto {
	p := *original
	p.Code, p.Constants, p.FunctionPrototypes = slices.Clone(p.Code), slices.Clone(p.Constants), slices.Clone(p.FunctionPrototypes)
	for i, inner := range p.FunctionPrototypes {
		p.FunctionPrototypes[i] = vm.link(inner)
	}
	jumpedTo := jumpTargets(p.Code)
	for pc, word := range p.Code {
		switch i := instruction(word); {
		case i.op() == lua.OP_GETGLOBAL:
			load(&p, pc, vm.globals.RawGet(p.Constants[i.bx()]))
		case i.op() == lua.OP_GETTABLEKS && i.c()&constantBit != 0 && pc > 0 && !jumpedTo[pc]:
			if view, _ := loaded(&p, pc-1, i.b()).(*lua.LTable); vm.frozen[view] != nil {
				load(&p, pc, vm.frozen[view].RawGet(p.Constants[i.c()&^constantBit]))
			}
		case i.op() == lua.OP_CALL && i.c() == 1: // it keeps no result
			from := pc - 1
			for from > 0 && instruction(p.Code[from]).a() > i.a() { // over its arguments
				from--
			}
			if twin := vm.twins[loaded(&p, from, i.a())]; twin != nil {
				load(&p, from, twin)
			}
		}
	}
	return &p
}

func jumpTargets(code []uint32) map[int]bool {
	targets := map[int]bool{}
	for pc, word := range code {
		if i := instruction(word); i.op() == lua.OP_JMP {
			targets[pc+1+i.jump()] = true
		}
	}
	return targets
}

// loaded is the constant that an instruction puts in a register, or nil if it does something else.
func loaded(p *lua.FunctionProto, pc, register int) lua.LValue {
	if i := instruction(p.Code[pc]); i.op() == lua.OP_LOADK && i.a() == register {
		return p.Constants[i.bx()]
	}
	return nil
}

// load makes an instruction put a value in its register. One that finds nil stays, as that may be an error.
func load(p *lua.FunctionProto, pc int, v lua.LValue) {
	if v != lua.LNil {
		p.Code[pc] = uint32(lua.OP_LOADK<<26 | instruction(p.Code[pc]).a()<<18 | len(p.Constants))
		p.Constants = append(p.Constants, v)
	}
}
