package command

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A Cause is why a command failed.
type Cause uint8

// The causes.
const (
	CrossSlot Cause = iota
	TooLarge
	FailedScript
	WrongType
	NoAccess
	Unavailable
	OtherCause
	causes
)

func (c Cause) String() string {
	return [causes]string{"cross_slot", "too_large", "script", "wrong_type", "auth", "unavailable", "other"}[c]
}

// maxLoggedBytes is how much of an error the log repeats.
const maxLoggedBytes = 400

// A Sender is where a command came from.
type Sender interface{ Addr() string }

// Failures counts the errors that limiters get, as several libraries take any error to mean "allow" and tell nobody.
// It goes by an error's text, since that is all that comes back from the node that ran the command.
type Failures struct {
	log      *slog.Logger
	counts   [causes]atomic.Uint64
	warnings [causes]rate.Sometimes
}

func newFailures(log *slog.Logger) *Failures {
	f := &Failures{log: log}
	for cause := range f.warnings {
		f.warnings[cause].Interval = time.Minute
	}
	return f
}

// CauseOf reads the text of a command's error.
func CauseOf(row *Command, problem []byte) Cause {
	switch {
	case startsWithAny(problem, "NOAUTH", "WRONGPASS", "NOPERM"):
		return NoAccess
	case startsWithAny(problem, "LOADING", "ERR unavailable"):
		return Unavailable
	case startsWithAny(problem, "WRONGTYPE"):
		return WrongType
	case bytes.Contains(problem, []byte("same slot")):
		return CrossSlot
	case startsWithAny(problem, "OOM") || bytes.Contains(problem, []byte(" at most ")):
		return TooLarge
	case row != nil && (row.RunsOthers || row.Name == "script"):
		return FailedScript
	}
	return OtherCause
}

func startsWithAny(text []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(text, []byte(prefix)) {
			return true
		}
	}
	return false
}

// costsLimit reports whether an error can cost a limiter its decision. Other errors are those of operators' commands, of
// features that clients try as they connect, and those on which a client sends the command again.
// The row is nil for input that could not be read as a command.
func costsLimit(row *Command, problem []byte, cause Cause) bool {
	switch {
	case row == nil:
		return cause == TooLarge
	case row.Name == "hello":
		return startsWithAny(problem, "WRONGPASS")
	case row.Name == "auth": // most clients go on when a node needs no password
		return cause == NoAccess
	}
	return (row.Keyed() || row.Vital) && !startsWithAny(problem, "NOSCRIPT", "MOVED")
}

// Note counts an error if it can cost a limit, and logs each cause once a minute.
func (f *Failures) Note(row *Command, problem []byte, from Sender) {
	cause := CauseOf(row, problem)
	if !costsLimit(row, problem, cause) {
		return
	}
	count := f.counts[cause].Add(1)
	f.warnings[cause].Do(func() {
		var name string
		if row != nil {
			name = row.Name
		}
		f.log.Warn("a limiter's command failed", "cause", cause.String(), "command", name,
			"error", string(problem[:min(len(problem), maxLoggedBytes)]), "times", count, "client", from.Addr())
	})
}

// Counts returns how many have been noted, by Cause.
func (f *Failures) Counts() (counts [causes]uint64) {
	for cause := range counts {
		counts[cause] = f.counts[cause].Load()
	}
	return counts
}

// Total is how many have been noted.
func (f *Failures) Total() (total uint64) {
	for _, count := range f.Counts() {
		total += count
	}
	return total
}
