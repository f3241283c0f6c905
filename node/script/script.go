// Package script runs the Lua of EVAL on gopher-lua, with Redis's conversions and error wording.
//
// A script runs under the lock of one shard and may touch the keys of one hash slot, so it is atomic, and its
// writes reach the copies as any others do. It sees no file, process or network. Everything that it shares with
// other scripts is read-only, and a stack on which an error was raised is not used again.
//
// gopher-lua has no limits of its own, so a meter (see meter.go) stops a script that has done too much work, and
// whatever could take much time or memory in one step is replaced or checked beforehand. So is whatever it does
// differently from Lua 5.1: bench/compat compares the two.
package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"github.com/ringlimit/ringlimit/node/command"
)

const (
	// MaxSourceBytes bounds a script.
	MaxSourceBytes = 64 << 10
	maxStringBytes = 64 << 10
	maxListItems   = 8190
	// maxReplyBytes lets the replies to a whole batch fit one frame to a peer.
	maxReplyBytes = 24 << 10
	chunkName     = "user_script"
)

// gopher-lua takes these as globals.
func init() {
	lua.MaxArrayIndex = maxListItems + 2 // it fills a table up to any smaller index in one step
	lua.CompatVarArg = false             // or every run builds an "arg" table
}

// An ID is the SHA-1 of a script, in lower-case hexadecimal.
type ID [2 * sha1.Size]byte

// IDOf names a source.
func IDOf(source []byte) (id ID) {
	sum := sha1.Sum(source)
	hex.Encode(id[:], sum[:])
	return id
}

// ParseID takes either letter case.
func ParseID(text []byte) (id ID, ok bool) {
	if len(text) != len(id) {
		return id, false
	}
	for i, c := range text {
		id[i] = lower(c)
	}
	return id, true
}

// A Script is compiled, and safe for concurrent use.
type Script struct {
	ID       ID
	Source   string
	Bytes    int // about how much memory it takes
	proto    *lua.FunctionProto
	readOnly bool
	handler  command.Handler // Run, bound once so that a call allocates nothing for it
	// assignsGlobal is set if some instruction might. Other scripts need no guard on the globals, which slows each look-up.
	assignsGlobal bool
}

// Compile's error is a reply.
func Compile(source []byte) (*Script, error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("ERR a script can have at most %d bytes in ringlimit", MaxSourceBytes)
	}
	s := &Script{ID: IDOf(source), Source: string(source)}
	body, err := s.cutShebang(source)
	if err != nil {
		return nil, err
	}
	if s.proto, err = compile(body); err != nil {
		return nil, fmt.Errorf("ERR Error compiling script (new function): %s", describeSyntaxError(err))
	}
	s.Bytes = 4*len(source) + shrink(s.proto) // constants may repeat the source, and allocations are rounded up
	s.assignsGlobal, s.handler = assignsGlobal(s.proto), s.Run
	return s, nil
}

func assignsGlobal(proto *lua.FunctionProto) bool {
	const operandBits = 26
	return slices.ContainsFunc(proto.Code, func(instruction uint32) bool { return int(instruction>>operandBits) == lua.OP_SETGLOBAL }) ||
		slices.ContainsFunc(proto.FunctionPrototypes, assignsGlobal)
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

// cutShebang reads a first line such as "#!lua flags=no-writes", and leaves its newline so that lines keep their numbers.
func (s *Script) cutShebang(source []byte) (body []byte, err error) {
	if !bytes.HasPrefix(source, []byte("#!")) {
		return source, nil
	}
	end := bytes.IndexByte(source, '\n')
	if end < 0 {
		return nil, errors.New("ERR Invalid script shebang")
	}
	words := strings.Fields(string(source[:end]))
	if words[0] != "#!lua" {
		return nil, fmt.Errorf("ERR Unexpected engine in script shebang: %.64s", words[0])
	}
	for _, word := range words[1:] {
		flags, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return nil, fmt.Errorf("ERR Unknown lua shebang option: %.64s", word)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.readOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return nil, fmt.Errorf("ERR Unexpected flag in script shebang: %.64s", flag)
			}
		}
	}
	return source[end:], nil
}
