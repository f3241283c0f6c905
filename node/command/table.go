package command

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"golang.org/x/time/rate"
)

// maxNameBytes is more than any command's name has.
const maxNameBytes = 32

// A Table finds commands by name. Its rows never change, and it is safe for concurrent use.
type Table struct {
	byName   map[string]*Command
	likely   [1 << 10]*Command // by guessOf; it spares most look-ups the map, and lower-casing for it
	Unknown  *Unknown
	Failures *Failures
}

// NewTable returns a table that logs the names that it is asked for in vain.
func NewTable(log *slog.Logger, rows ...*Command) *Table {
	empty := Table{Unknown: &Unknown{log: log, counts: map[string]uint64{}, warnings: map[string]*rate.Sometimes{}}}
	empty.Failures = newFailures(log)
	return empty.With(rows...)
}

// With returns a table with more rows, which counts unknown names and failures together with t.
func (t *Table) With(rows ...*Command) *Table {
	byName := map[string]*Command{}
	maps.Copy(byName, t.byName)
	for _, row := range rows {
		if byName[row.Name] != nil {
			panic("two commands are named " + row.Name)
		}
		byName[row.Name] = row
	}
	more := &Table{byName: byName, likely: t.likely, Unknown: t.Unknown, Failures: t.Failures}
	for _, row := range rows {
		if !row.Internal {
			more.likely[guessOf([]byte(row.Name))] = row
		}
	}
	return more
}

// guessOf is a hash that ignores letter case.
func guessOf(name []byte) (hash uint) {
	for _, c := range name[:min(len(name), maxNameBytes)] {
		hash = hash*33 + uint(c|0x20)
	}
	return hash % uint(len(Table{}.likely))
}

// Find returns the command that a client or a script means by a name in any letter case, or nil.
func (t *Table) Find(name []byte) *Command {
	if command := t.likely[guessOf(name)]; command != nil && Is(name, command.Name) {
		return command
	}
	var room [maxNameBytes]byte
	lower := room[:copy(room[:], name)]
	for i, c := range lower {
		lower[i] = toLower(c)
	}
	if command := t.byName[string(lower)]; command != nil && !command.Internal {
		return command
	}
	return nil
}

// FindForPeer returns the keyed command of exactly that name, or nil. It may be internal.
func (t *Table) FindForPeer(name []byte) *Command {
	if command := t.byName[string(name)]; command != nil && command.Keyed() {
		return command
	}
	return nil
}

// Public returns the commands that clients may send, by name.
func (t *Table) Public() []*Command {
	all := slices.SortedFunc(maps.Values(t.byName), func(a, b *Command) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(command *Command) bool { return command.Internal })
}
