package command

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxUnknownNames bounds the names counted apart. The rest, and those that could be no command's, count as otherName.
	maxUnknownNames = 48
	otherName       = "(other)"
)

// Unknown counts what clients and scripts ask for in vain. Several limiter libraries take that error to mean "allow".
type Unknown struct {
	log      *slog.Logger
	mu       sync.Mutex // guards the rest
	counts   map[string]uint64
	warnings map[string]*rate.Sometimes
}

func (u *Unknown) add(word []byte) (name string, count uint64, warning *rate.Sometimes) {
	name = strings.ToLower(string(word[:min(len(word), maxNameBytes)]))
	plausible := name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz._-") == ""
	u.mu.Lock()
	defer u.mu.Unlock()
	if !plausible || u.counts[name] == 0 && len(u.counts) >= maxUnknownNames {
		name = otherName
	}
	u.counts[name]++
	if u.warnings[name] == nil {
		u.warnings[name] = &rate.Sometimes{Interval: time.Minute}
	}
	return name, u.counts[name], u.warnings[name]
}

// Note counts an unknown command, and logs each name once a minute. The sender is a client's address, or a script.
func (u *Unknown) Note(word []byte, sender string) {
	name, count, warning := u.add(word)
	warning.Do(func() {
		u.log.Warn("a client sent an unknown command", "command", name, "times", count, "client", sender)
	})
}

// Total is how many have been noted.
func (u *Unknown) Total() (total uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, count := range u.counts {
		total += count
	}
	return total
}
