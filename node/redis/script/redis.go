package script

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

// commandSteps is the work of running one command on one key.
const commandSteps = 8

var (
	errNoCommand    = errors.New("ERR Please specify at least one argument for this redis lib call")
	errArgumentType = errors.New("ERR Lua redis lib command arguments must be strings or integers")
	errArity        = errors.New("ERR Wrong number of args calling Redis command from script")
	errForbidden    = errors.New("ERR This Redis command is not allowed from script")
	errWrite        = errors.New("ERR Write commands are not allowed from read-only scripts.") //nolint:staticcheck // Redis's words
	errOverrun      = errors.New("OOM the scripts of one pipeline or transaction wrote too far past 'maxmemory'")
	errOtherSlot    = errors.New("ERR Script attempted to access keys that do not hash to the same slot. Pass every key in KEYS. " + command.SlotAdvice)
	errNoKeys       = errors.New("ERR a script without KEYS cannot be run in the same slot as the key that it uses. " +
		"Pass the key in KEYS, or use a database from 1 to 15")
)

func (r *runner) redisLibrary() *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"error_reply":        func(r *runner) int { return r.makeReply("err", errorText) },
		"status_reply":       func(r *runner) int { return r.makeReply("ok", func(text string) string { return text }) },
		"replicate_commands": func(r *runner) int { return r.Result(lua.LTrue) },
		// Writes are always replicated, and callers' text is kept out of the node's log.
		"set_repl": func(*runner) int { return 0 },
		"log":      func(*runner) int { return 0 },
		"sha1hex": func(r *runner) int {
			id := IDOf([]byte(r.ArgText(1)))
			return r.Result(lua.LString(id[:]))
		},
	})
	for name, raise := range map[string]bool{"call": true, "pcall": false} {
		call := r.NewFunction(func(*lua.LState) int { r.command(raise); return r.Result(r.lastReply()) })
		library.RawSetString(name, call)
		r.ForEffect(call, r.NewFunction(func(*lua.LState) int { r.command(raise); return 0 }))
	}
	logLevels := []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"}
	replicationModes := []string{"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"}
	for _, names := range [][]string{logLevels, replicationModes} {
		for i, name := range names {
			library.RawSetString(name, lua.LNumber(i))
		}
	}
	return library
}

func (r *runner) makeReply(tag string, word func(string) string) int {
	text, ok := r.Get(1).(lua.LString)
	if !ok || r.GetTop() != 1 {
		return r.Result(r.tagged("err", "ERR wrong number or type of arguments"))
	}
	return r.Result(r.tagged(tag, word(string(text))))
}

// errorText gives a message of one word the code ERR.
func errorText(text string) string {
	if text = strings.TrimPrefix(text, "-"); !strings.Contains(text, " ") {
		return "ERR " + text
	}
	return text
}

// command is redis.call and redis.pcall, but for their result.
func (r *runner) command(raise bool) {
	r.env.Out = r.env.Out[:0]
	err := r.readWords()
	if err == nil {
		err = r.dispatch(r.words)
	}
	if err != nil {
		r.env.Error(err)
	}
	r.Charge(len(r.env.Out) / interp.StepBytes)
	if r.env.Out[0] == '-' {
		r.keepRefusal(r.env.Out[1:])
		if raise {
			r.Error(r.lastReply(), 0)
		}
	}
}

func (r *runner) lastReply() lua.LValue {
	reply, _ := r.fromReply(r.env.Out)
	return reply
}

func (r *runner) readWords() error {
	r.words, r.text = r.words[:0], r.text[:0]
	for i := range r.GetTop() {
		start := len(r.text)
		switch v := r.Get(i + 1).(type) {
		case lua.LString:
			r.text = append(r.text, v...)
		case lua.LNumber:
			r.text = appendArgument(r.text, float64(v))
		default:
			return errArgumentType
		}
		r.words = append(r.words, r.text[start:])
		if len(r.text) > command.MaxBytes {
			r.RaiseError("a command can have at most %d bytes in a script", command.MaxBytes)
		}
	}
	r.Charge(len(r.text) / interp.StepBytes)
	if len(r.words) == 0 {
		return errNoCommand
	}
	return nil
}

// dispatch leaves the reply in r.env.
func (r *runner) dispatch(words [][]byte) error {
	row := r.env.Commands.Find(words[0])
	switch {
	case row == nil:
		r.env.Commands.Unknown.Note(words[0], "a script")
		return fmt.Errorf("ERR Unknown Redis command called from script: %s %s", command.Quote(bytes.ToLower(words[0])), command.LeftOut)
	case !row.Scriptable:
		r.env.Commands.Unknown.Note(words[0], "a script")
		return errForbidden
	case !row.Accepts(len(words)):
		return errArity
	case row.Write && r.readOnly:
		return errWrite
	case r.env.Shard == nil:
		return r.roam(row, words)
	case row.Write && r.env.Table.Overrun():
		return errOverrun
	case row.Join != nil:
		return r.runForEach(row, words)
	}
	return r.runOne(row, words)
}

// checkSlot allows the slot of the declared keys, or of the database. No other is sure to be under the lock that is held.
func (r *runner) checkSlot(slot int) error {
	switch {
	case len(r.keys) == 0 && r.env.DB == 0:
		return errNoKeys
	case slot != r.slot:
		return errOtherSlot
	}
	return nil
}

func (r *runner) runOne(row *command.Command, words [][]byte) error {
	r.Charge(commandSteps)
	r.call.InScript = true
	switch err := r.call.Start(&r.env, row, words); {
	case err != nil:
		return err
	case r.call.Roams && r.env.DB == 0:
		return errListing
	case row.Keyed():
		if err := r.checkSlot(r.call.Slot); err != nil {
			return err
		}
	}
	before := r.env.Collection.Gained()
	r.call.Execute()
	if gained := r.env.Collection.Gained() - before; gained > 0 {
		r.Earn(gained)
	}
	return nil
}

func (r *runner) runForEach(row *command.Command, words [][]byte) error {
	for _, key := range words[1:] {
		if err := r.checkSlot(r.env.SlotOf(key)); err != nil {
			return err
		}
	}
	replies := make([][]byte, len(words)-1)
	for i, key := range words[1:] {
		if err := r.runOne(row, [][]byte{words[0], key}); err != nil {
			return err
		}
		r.Charge(len(r.env.Out) / interp.StepBytes)
		replies[i], r.env.Out = bytes.Clone(r.env.Out), r.env.Out[:0]
	}
	row.Join(&r.env.Reply, replies)
	return nil
}
