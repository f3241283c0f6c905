package interp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const chunkName = "user_script"

// A Program is compiled, and safe for concurrent use.
type Program struct {
	Bytes int // about how much memory it takes
	proto *lua.FunctionProto
}

// Compile's error names the line.
func Compile(source []byte) (*Program, error) {
	proto, err := compile(source)
	if err != nil {
		return nil, errors.New(describeSyntaxError(err))
	}
	return &Program{Bytes: shrink(proto), proto: proto}, nil
}

func compile(body []byte) (proto *lua.FunctionProto, err error) {
	defer func() {
		if fault := recover(); fault != nil { // gopher-lua's compiler panics on some odd programs
			err = fmt.Errorf("%v", fault)
		}
	}()
	chunk, err := parse.Parse(bytes.NewReader(body), chunkName)
	if err == nil {
		err = rewrite(chunk)
	}
	if err != nil {
		return nil, err
	}
	return lua.Compile(chunk, chunkName)
}

func describeSyntaxError(err error) string {
	syntax, ok := errors.AsType[*parse.Error](err)
	switch {
	case !ok:
		return fmt.Sprintf("%s: %.200s", chunkName, err)
	case syntax.Pos.Line == parse.EOF:
		return fmt.Sprintf("%s: %s near '<eof>'", chunkName, syntax.Message)
	}
	return fmt.Sprintf("%s:%d: %s near '%.64s'", chunkName, syntax.Pos.Line, syntax.Message, syntax.Token)
}

// shrink lets go of the 13 KB that gopher-lua reserves for each function, however short, and returns about what is left.
func shrink(p *lua.FunctionProto) (bytes int) {
	const (
		functionBytes    = 1 << 10 // with a list that cannot be reached from here
		instructionBytes = 16      // with its line
		nameBytes        = 80      // a constant, local, upvalue or call, without its text
	)
	p.Code, p.DbgSourcePositions, p.Constants = slices.Clone(p.Code), slices.Clone(p.DbgSourcePositions), slices.Clone(p.Constants)
	p.DbgLocals, p.DbgCalls, p.DbgUpvalues = slices.Clone(p.DbgLocals), slices.Clone(p.DbgCalls), slices.Clone(p.DbgUpvalues)
	p.FunctionPrototypes = slices.Clone(p.FunctionPrototypes)
	names := len(p.Constants) + len(p.DbgLocals) + len(p.DbgCalls) + len(p.DbgUpvalues)
	bytes = functionBytes + instructionBytes*len(p.Code) + nameBytes*names
	for _, inner := range p.FunctionPrototypes {
		bytes += shrink(inner)
	}
	return bytes
}
