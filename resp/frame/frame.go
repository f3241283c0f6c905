// Package frame cuts a client's bytes into commands, in place, and refuses what is malformed or too large.
//
// redcon's parser panics on some short inputs and has no limits, so it may only see checked frames. Checking an
// array already finds its arguments, which leaves to redcon the inline commands that people type.
package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/tidwall/redcon"
)

// Limits bound one command.
type Limits struct {
	Words int
	Bytes int
}

// MaxInlineBytes is small because redcon's inline parser takes memory by the square of a line's length.
const MaxInlineBytes = 2 << 10

// maxDigits is more than any length within the limits has.
const maxDigits = 10

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// ErrHTTP is for a request that a web page may have aimed at the port.
var ErrHTTP = errors.New("this port speaks the Redis protocol, not HTTP")

var (
	errCount      = errors.New("invalid multibulk length")
	errLength     = errors.New("invalid bulk length")
	errTerminator = errors.New("a bulk string does not end with CRLF")
	errInline     = fmt.Errorf("too big inline request: the limit is %d bytes", MaxInlineBytes)
)

// A Parser reads one connection's commands.
type Parser struct {
	Limits Limits
	// Where the check of an incomplete array stopped, so that a trickle of bytes costs no more than a flood.
	checked, wordsLeft int
}

// Next reads the command at the start of in and appends its words, which borrow from in. size is 0 if the command
// is incomplete; the next call must then start at the same command. A command may have no words.
func (p *Parser) Next(in []byte, words [][]byte) (_ [][]byte, size int, err error) {
	if len(in) == 0 {
		return words, 0, nil
	}
	if in[0] != '*' {
		return inline(in, words)
	}
	if p.checked > 0 {
		if _, size, err = p.bulks(in, words, p.checked, p.wordsLeft); size == 0 {
			return words, 0, err
		}
		p.checked = 0
	}
	var count, at int
	if len(in) >= 4 && in[1]-'0' < 10 && binary.LittleEndian.Uint16(in[2:]) == crlf {
		count, at = int(in[1]-'0'), 4
	} else {
		count, at = number(in, 1)
	}
	switch {
	case at == 0:
		return words, 0, nil
	case at < 0:
		return nullArray(in, words)
	case count > p.Limits.Words:
		return words, 0, fmt.Errorf("%w: a command can have at most %d arguments", errCount, p.Limits.Words)
	}
	return p.bulks(in, words, at, count)
}

func (p *Parser) bulks(in []byte, words [][]byte, at, count int) (_ [][]byte, size int, err error) {
	before, allowed := len(words), in[:min(len(in), p.Limits.Bytes)]
	for {
		var n int
		n, at = shortBulks(allowed, at, words[len(words):min(len(words)+count, cap(words))])
		if words, count = words[:len(words)+n], count-n; count == 0 {
			return words, at, nil
		}
		start, end, err := p.bulk(in, at)
		if end == 0 {
			p.checked, p.wordsLeft = at, count
			return words[:before], 0, err
		}
		words, at, count = append(words, in[start:end:end]), end+2, count-1
	}
}

// bulk finds the bytes of one bulk string. end is 0 if it is wrong, or if more bytes may mend it.
func (p *Parser) bulk(in []byte, at int) (start, end int, err error) {
	length, start := number(in, at+1)
	switch end = start + length; {
	case at == len(in):
		return 0, 0, nil
	case in[at] != '$':
		return 0, 0, fmt.Errorf("expected '$', got %q", in[at])
	case start < 0:
		return 0, 0, errLength
	case end+2 > p.Limits.Bytes:
		return 0, 0, fmt.Errorf("%w: a command can have at most %d bytes", errLength, p.Limits.Bytes)
	case start == 0 || end+2 > len(in):
		return 0, 0, nil
	case binary.LittleEndian.Uint16(in[end:]) != crlf:
		return 0, 0, errTerminator
	}
	return start, end, nil
}

const crlf = '\r' | '\n'<<8

// shortBulks fills words for as long as the strings are whole, sound and under 100 bytes. It calls nothing,
// so its loop stays in registers.
func shortBulks(in []byte, at int, words [][]byte) (n, next int) {
	for ; n < len(words) && at < len(in)-5; n++ {
		head := binary.LittleEndian.Uint32(in[at:at+4:at+4]) ^ ('$' | '0'<<8 | crlf<<16)
		length, start := int(bits.RotateLeft32(head, -8)), at+4
		if length > 9 {
			tens, ones := bits.RotateLeft32(head&0xffff, -8), in[at+2]^'0'
			if tens > 9 || ones > 9 || binary.LittleEndian.Uint16(in[at+3:at+5:at+5]) != crlf {
				break
			}
			length, start = int(tens)*10+int(ones), at+5
		}
		end := start + length
		if end > len(in)-2 || binary.LittleEndian.Uint16(in[end:end+2:end+2]) != crlf {
			break
		}
		words[n], at = in[start:end:end], end+2
	}
	return n, at
}

// number reads digits and CRLF. next is where they end, 0 if they are incomplete, or -1 if malformed.
func number(in []byte, at int) (n, next int) {
	i := at
	for ; i < len(in) && in[i]-'0' < 10; i++ {
		n = n*10 + int(in[i]-'0')
		if i-at == maxDigits {
			return 0, -1
		}
	}
	switch {
	case i+1 < len(in) && in[i] == '\r' && in[i+1] == '\n' && i > at:
		return n, i + 2
	case i == len(in) || i+1 == len(in) && in[i] == '\r' && i > at:
		return 0, 0
	}
	return 0, -1
}

// nullArray skips "*-1", as Redis does.
func nullArray(in []byte, words [][]byte) (_ [][]byte, size int, err error) {
	null := []byte("*-1\r\n")
	switch {
	case bytes.HasPrefix(in, null):
		return words, len(null), nil
	case bytes.HasPrefix(null, in):
		return words, 0, nil
	}
	return words, 0, errCount
}

func inline(in []byte, words [][]byte) (_ [][]byte, size int, err error) {
	if in[0] == '$' { // redcon would take this for another protocol
		return words, 0, errors.New("expected '*', got '$'")
	}
	if in[0] == tlsHandshake { // it has no line end to wait for
		return words, 0, errors.New("this port does not use TLS")
	}
	size = bytes.IndexByte(in[:min(len(in), MaxInlineBytes)], '\n') + 1
	if size == 0 && len(in) >= MaxInlineBytes {
		return words, 0, errInline
	}
	if size == 0 {
		return words, 0, nil
	}
	_, found, _, _, err := redcon.ReadNextCommand(in[:size], nil)
	if err != nil {
		return words, 0, errors.New("unbalanced quotes in request")
	}
	if isHTTP(found) {
		return words, 0, ErrHTTP
	}
	return append(words, found...), size, nil
}

func isHTTP(words [][]byte) bool {
	return len(words) == 3 && bytes.HasPrefix(words[2], []byte("HTTP/")) ||
		len(words) > 0 && (bytes.EqualFold(words[0], []byte("post")) || bytes.EqualFold(words[0], []byte("host:")))
}
