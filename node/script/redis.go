package script

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ring"
)

// commandSteps is the work of running one command on one key.
const commandSteps = 8

var commands = func() map[string]*values.Command {
	byName := map[string]*values.Command{}
	for _, command := range values.Commands {
		byName[command.Name] = command
	}
	return byName
}()

var (
	errNoCommand    = errors.New("ERR Please specify at least one argument for this redis lib call")
	errArgumentType = errors.New("ERR Lua redis lib command arguments must be strings or integers")
	errArity        = errors.New("ERR Wrong number of args calling Redis command from script")
	errWrite        = errors.New("ERR Write commands are not allowed from read-only scripts.") //nolint:staticcheck // Redis's words
	errOverrun      = errors.New("OOM the scripts of one pipeline or transaction wrote too far past 'maxmemory'")
	errOtherSlot    = errors.New("ERR Script attempted to access keys that do not hash to the same slot. Pass every key in KEYS, under one hash tag")
)

func (r *runner) redisLibrary() *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"call":               func(r *runner) int { return r.command(true) },
		"pcall":              func(r *runner) int { return r.command(false) },
		"error_reply":        func(r *runner) int { return r.makeReply("err", errorText) },
		"status_reply":       func(r *runner) int { return r.makeReply("ok", func(text string) string { return text }) },
		"replicate_commands": func(r *runner) int { return r.result(lua.LTrue) },
		// Writes are always replicated, and callers' text is kept out of the node's log.
		"set_repl": func(*runner) int { return 0 },
		"log":      func(*runner) int { return 0 },
		"sha1hex": func(r *runner) int {
			id := IDOf([]byte(r.checkText(1)))
			return r.result(lua.LString(id[:]))
		},
	})
	for _, names := range [][]string{{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"}, {"REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"}} {
		for i, name := range names {
			library.RawSetString(name, lua.LNumber(i))
		}
	}
	return library
}

func (r *runner) makeReply(tag string, word func(string) string) int {
	text, ok := r.Get(1).(lua.LString)
	if !ok || r.GetTop() != 1 {
		return r.result(r.tagged("err", "ERR wrong number or type of arguments"))
	}
	return r.result(r.tagged(tag, word(string(text))))
}

// errorText gives a message of one word the code ERR.
func errorText(text string) string {
	if text = strings.TrimPrefix(text, "-"); !strings.Contains(text, " ") {
		return "ERR " + text
	}
	return text
}

// command is redis.call and redis.pcall.
func (r *runner) command(raise bool) int {
	err := r.readWords()
	if err == nil {
		err = r.dispatch(r.words)
	}
	if err != nil {
		r.reply = redcon.AppendError(r.reply[:0], err.Error())
	}
	r.charge(len(r.reply) / stepBytes)
	reply, _ := r.fromReply(r.reply)
	if raise && r.reply[0] == '-' {
		r.Error(reply, 0)
	}
	return r.result(reply)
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
		r.limitString(len(r.text))
	}
	if r.charge(len(r.text) / stepBytes); len(r.words) == 0 {
		return errNoCommand
	}
	return nil
}

// dispatch leaves the reply in r.reply.
func (r *runner) dispatch(words [][]byte) error {
	name := words[0]
	for i, c := range name {
		name[i] = lower(c)
	}
	command := commands[string(name)]
	switch {
	case command == nil && string(name) == "time":
		if len(words) > 1 {
			return errArity
		}
		r.reply = values.AppendTime(r.reply[:0], time.Now())
		return nil
	case command == nil:
		r.call.OnUnknown(name)
		return errors.New("ERR Unknown Redis command called from script: '" + string(name[:min(len(name), 32)]) + "' " + values.LeftOut)
	case len(words) != command.Arity && (command.Arity > 0 || len(words) < -command.Arity):
		return errArity
	case command.Write && r.call.ReadOnly:
		return errWrite
	case command.Write && r.call.Table.Overrun():
		return errOverrun
	case command.Join != nil:
		return r.runForEach(command, words[1:])
	case !r.mayTouch(words[1]):
		return errOtherSlot
	}
	r.reply = r.runOne(command, words, r.reply[:0])
	return nil
}

// mayTouch allows the keys of the declared keys' slot. No other is sure to be under the lock that is held.
func (r *runner) mayTouch(key []byte) bool {
	return len(r.call.Keys) > 0 && (string(key) == string(r.call.Keys[0]) || ring.Slot(key) == r.call.Slot)
}

func (r *runner) runOne(command *values.Command, words [][]byte, out []byte) []byte {
	r.charge(commandSteps)
	values.SetKey(&r.key, r.call.Table, words[1])
	return command.Run(&r.call.Call, words, out)
}

func (r *runner) runForEach(command *values.Command, keys [][]byte) error {
	if slices.ContainsFunc(keys, func(key []byte) bool { return !r.mayTouch(key) }) {
		return errOtherSlot
	}
	replies := make([][]byte, len(keys))
	for i, key := range keys {
		replies[i] = r.runOne(command, [][]byte{nil, key}, nil)
	}
	r.reply = command.Join(r.reply[:0], replies)
	return nil
}
