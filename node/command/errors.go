package command

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// Errors that several commands give.
var (
	ErrSyntax     = errors.New("ERR syntax error")
	ErrNotInteger = errors.New("ERR value is not an integer or out of range")
	ErrCrossSlot  = errors.New("CROSSSLOT Keys in request don't hash to the same slot. " + SlotAdvice)
	ErrLongReply  = fmt.Errorf("ERR the reply to a command or transaction can have at most %d bytes in ringlimit", MaxReplyBytes)
	ErrLoading    = errors.New("LOADING ringlimit is loading its counts or looking for its cluster")
)

// SlotAdvice ends the error for keys that cannot be used together.
const SlotAdvice = "Give them one hash tag, or use a database from 1 to 15, where any keys go together"

// LeftOut ends the error for a command that ringlimit does not have.
const LeftOut = "(ringlimit has only the Redis commands that rate limiters need; see docs/migration.md)"

// maxQuotedBytes is how much of an argument an error repeats.
const maxQuotedBytes = 64

// Quote makes a client's argument safe and short enough for an error or a log.
func Quote(arg []byte) string {
	text := strconv.Quote(string(arg[:min(len(arg), maxQuotedBytes)]))
	text = strings.TrimSuffix(text[1:], `"`)
	if len(arg) > maxQuotedBytes {
		text += "..."
	}
	return "'" + text + "'"
}

// BadValue makes a reply of an error that reads on from an argument's name. It is nil if err is.
func BadValue(what string, value []byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ERR %s %s %w", what, Quote(value), err)
}

// IsName reports whether name can be a user, a service or the like.
func IsName(name []byte) bool { return uint(len(name)-1) < ringbuf.MaxNameBytes }

// CheckName is the error for what IsName refuses, or nil.
func CheckName(what string, name []byte) error {
	if IsName(name) {
		return nil
	}
	return fmt.Errorf("ERR %s must be 1 to %d bytes, not %d", what, ringbuf.MaxNameBytes, len(name))
}
