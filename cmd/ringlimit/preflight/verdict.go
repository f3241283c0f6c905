package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/resp"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A Verdict is what a Survey means for a move to ringlimit, in sentences.
type Verdict struct {
	Problems  []string // would fail
	Unchecked []string // might fail
	Notes     []string
	URLs      []string
}

func add(list *[]string, format string, values ...any) {
	*list = append(*list, fmt.Sprintf(format, values...))
}

// Judge compares the survey with what a node does. Its URLs start with baseURL.
func (s *Survey) Judge(baseURL string) *Verdict {
	v := &Verdict{}
	s.judgeCommands(v)
	s.judgeKeys(v)
	s.judgeClients(v)
	s.judgeDatabases(v, baseURL)
	return v
}

func (s *Survey) callsOf(names ...string) (calls int64) {
	for _, name := range names {
		calls += s.Calls[name]
	}
	return calls
}

func (s *Survey) hasScripts() bool { return s.callsOf("eval", "evalsha", "eval_ro", "evalsha_ro") > 0 }

// isHandshake reports whether a command of pub/sub comes, by all signs, from StackExchange.Redis as it connects.
func (s *Survey) isHandshake(name string) bool {
	isOther := func(channel string) bool { return channel != resp.ConfigChannel }
	return name == "subscribe" && len(s.Channels) > 0 && !slices.ContainsFunc(s.Channels, isOther)
}

func (s *Survey) judgeCommands(v *Verdict) {
	has := resp.HasCommand()
	var upkeep []string
	for _, name := range slices.Sorted(maps.Keys(s.Calls)) {
		switch {
		case has(name) || s.Calls[name] == 0:
		case s.isHandshake(name):
			add(&v.Notes, "StackExchange.Redis is connected: it needs database 0 and each node's own address; see docs/migration.md")
		case s.Upkeep[name]:
			upkeep = append(upkeep, strings.ToUpper(name))
		default:
			add(&v.Problems, "%s (calls: %d) is not a ringlimit command", strings.ToUpper(name), s.Calls[name])
		}
	}
	if len(upkeep) > 0 {
		add(&v.Notes, "tools have sent these, which ringlimit lacks or answers with nothing: %s", strings.Join(upkeep, ", "))
	}
	if s.hasScripts() {
		add(&v.Unchecked, "scripts are in use: each must keep to the Lua in docs/redis-commands.md, and Redis does not show their text")
	}
}

func (s *Survey) judgeKeys(v *Verdict) {
	if s.Sampled == 0 {
		add(&v.Unchecked, "no key was sampled, so the limiter may not have run yet: run this again while it is in use")
	}
	for _, kind := range slices.Sorted(maps.Keys(s.Types)) {
		if sizeCommands[kind] == "" {
			add(&v.Problems, "%d of %d sampled keys are of type %s, which ringlimit does not have", s.Types[kind], s.Sampled, kind)
		}
	}
	if s.Long > 0 {
		add(&v.Problems, "%d of %d sampled keys hold over %d bytes", s.Long, s.Sampled, value.MaxBytes)
	}
	if s.Crowded > 0 {
		add(&v.Problems, "%d of %d sampled keys hold over %d members", s.Crowded, s.Sampled, value.MaxItems)
	}
	if s.Lasting > 0 {
		add(&v.Notes, "%d of %d sampled keys never expire: at --maxmemory they would push out counts that do", s.Lasting, s.Sampled)
	}
}

func (s *Survey) judgeClients(v *Verdict) {
	if s.NoClientList != nil {
		add(&v.Unchecked, "the clients' databases and user names, as CLIENT LIST failed: %v", s.NoClientList)
	}
	for _, user := range slices.Sorted(maps.Keys(s.Users)) {
		if user != "default" && user != "" { // before Redis 6 there are no users
			add(&v.Notes, "clients log in as %q: give that name the right redis in the file of --users; see docs/credentials.md", user)
		}
	}
}
