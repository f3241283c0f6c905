package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/resp"
)

// maxBatchBytes bounds a request to /redis, both as JSON and as RESP. The longest command fits, with room for escapes.
const maxBatchBytes = 2 * command.MaxBytes

// A form is the end of a path, which says what its body holds.
type form string

const (
	single      form = ""
	pipeline    form = "pipeline"
	transaction form = "multi-exec"
)

var (
	errPath = fmt.Errorf("ERR the path must be /redis/<database>, from 0 to %d, with nothing, /pipeline or /multi-exec after it",
		command.Databases-1)
	errShape = errors.New("ERR a command must be an array of strings, numbers and booleans, " +
		"and a pipeline or transaction an array of commands")
	errLongCommand = fmt.Errorf("ERR a command can have at most %d arguments and %d bytes",
		resp.CommandLimits.Words, resp.CommandLimits.Bytes)
	errCutShort = errors.New("ERR unavailable: the node did not finish this request; any part of it may have run")

	crlf = []byte("\r\n")
)

// upstash reads all of a request before it runs any, so one that is malformed changes nothing.
func (x *exchange) upstash() error {
	database, ending, _ := strings.Cut(strings.TrimPrefix(x.r.URL.Path, redisPrefix), "/")
	db, err := strconv.ParseUint(database, 10, 8)
	f := form(ending)
	if err != nil || db >= command.Databases || f != single && f != pipeline && f != transaction {
		return errPath
	}
	if format := x.r.Header.Get("Upstash-Response-Format"); format != "" && !strings.EqualFold(format, "json") {
		return errors.New("ERR Upstash-Response-Format can only be json")
	}
	if err := x.readBody(maxBatchBytes); err != nil {
		return err
	}
	count, err := x.readCommands(f)
	if err != nil {
		return err
	}
	commands := x.wire
	x.body, x.wire = emptied(x.body), nil // the session is charged for the commands
	results := newResults(x, f, count)
	x.run(uint8(db), commands, results)
	x.wire = emptied(commands)
	return results.finish()
}

// readCommands turns the body into RESP, in the wire buffer.
func (x *exchange) readCommands(f form) (count int, err error) {
	if cap(x.wire) < len(x.body) {
		if err := x.resize(&x.wire, len(x.body)+keptBytes/2); err != nil {
			return 0, err
		}
	}
	// Half a surrogate pair in one user's name must not fail the calls that the client has batched with it.
	in := jsontext.NewDecoder(bytes.NewBuffer(x.body), jsontext.AllowInvalidUTF8(true))
	switch f {
	case single:
		count, err = 1, x.readCommand(in)
	case pipeline:
		count, err = readArray(in, func(int) error { return x.readCommand(in) })
	case transaction:
		x.wire = append(x.wire, "*1\r\n$5\r\nMULTI\r\n"...)
		count, err = readArray(in, func(int) error { return x.readCommand(in) })
		err = cmp.Or(err, x.appendWire([]byte("*1\r\n$4\r\nEXEC\r\n")))
	}
	if err != nil {
		return 0, err
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return 0, errors.New("ERR the body goes on after its array")
	}
	return count, nil
}

func readArray(in *jsontext.Decoder, readItem func(index int) error) (count int, err error) {
	if open, err := in.ReadToken(); err != nil || open.Kind() != '[' {
		return 0, errShape
	}
	for ; in.PeekKind() != ']'; count++ {
		if err := readItem(count); err != nil {
			return 0, err
		}
	}
	_, err = in.ReadToken()
	return count, err
}

func (x *exchange) readCommand(in *jsontext.Decoder) error {
	const header = "*000000\r\n" // its digits are filled in once the words are counted
	start := len(x.wire)
	if err := x.appendWire([]byte(header)); err != nil {
		return err
	}
	words, err := readArray(in, func(index int) error { return x.readWord(in, index) })
	switch {
	case err != nil:
		return err
	case words == 0:
		return errShape
	case words > resp.CommandLimits.Words || len(x.wire)-start > resp.CommandLimits.Bytes:
		return errLongCommand
	}
	digits := strconv.Itoa(words)
	copy(x.wire[start+len(header)-len(crlf)-len(digits):], digits)
	return nil
}

// readWord keeps a number's digits as they came.
func (x *exchange) readWord(in *jsontext.Decoder, index int) error {
	if kind := in.PeekKind(); kind == '[' || kind == '{' || kind == 'n' {
		return errShape
	}
	word, err := in.ReadValue()
	switch {
	case err != nil:
		return fmt.Errorf("ERR the body is not JSON: %w", err)
	case word[0] == '"' && bytes.IndexByte(word, '\\') < 0:
		word = word[1 : len(word)-1]
	case word[0] == '"':
		word, _ = jsontext.AppendUnquote(nil, word) // it writes U+FFFD for what it objects to
	}
	if index == 0 && resp.IsAboutConnection(word) {
		return fmt.Errorf("ERR %s is about a connection, so HTTP does not carry it", command.Quote(word))
	}
	if len(x.wire)+len(word) > maxBatchBytes {
		return tooLarge(maxBatchBytes)
	}
	var room [16]byte
	return x.appendWire(strconv.AppendInt(append(room[:0], '$'), int64(len(word)), 10), crlf, word, crlf)
}
