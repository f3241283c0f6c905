// Package script runs the Lua of EVAL, with Redis's conversions and error wording.
//
// A script runs under the lock of one shard and may touch the keys of one hash slot, so it is atomic, and its
// writes reach the copies as any others do. The language and its bounds are in package interp; this one adds
// what Redis does: the libraries redis, cjson, struct and bit, and the commands.
package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

// MaxSourceBytes bounds a script.
const MaxSourceBytes = 64 << 10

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
		if 'A' <= c && c <= 'F' {
			c += 'a' - 'A'
		}
		id[i] = c
	}
	return id, true
}

// A Script is compiled, and safe for concurrent use.
type Script struct {
	ID       ID
	Source   string
	Bytes    int // about how much memory it takes
	program  *interp.Program
	readOnly bool
	resets   bool            // it only lists keys and deletes them
	handler  command.Handler // Run, bound once so that a call allocates nothing for it
	// longReplyBytes is the size of its last reply if that was long, and otherwise 0. A script cannot be run again, as
	// a read can, so it waits beforehand for the room that it is likely to need.
	longReplyBytes atomic.Int64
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
	if s.program, err = interp.Compile(body); err != nil {
		return nil, fmt.Errorf("ERR Error compiling script (new function): %w", err)
	}
	s.Bytes = 4*len(source) + s.program.Bytes // constants may repeat the source, and allocations are rounded up
	s.handler, s.resets = s.Run, onlyResets(source)
	return s, nil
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
			case "allow-key-locking": // Upstash's own; it asks for no more than a script's usual lock
			default:
				return nil, fmt.Errorf("ERR Unexpected flag in script shebang: %.64s", flag)
			}
		}
	}
	return source[end:], nil
}
