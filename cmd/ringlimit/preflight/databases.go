package preflight

import (
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

// lastDatabase is the highest that ringlimit has.
const lastDatabase = command.Databases - 1

// inUse returns the databases that have keys or clients, in order. With no sign of any, that is 0.
func (s *Survey) inUse() []int {
	if len(s.Databases) == 0 {
		return []int{0}
	}
	return slices.Sorted(maps.Keys(s.Databases))
}

// judgeDatabases names a URL for the clients of each database.
func (s *Survey) judgeDatabases(v *Verdict, baseURL string) {
	if calls := s.Calls["select"]; calls > 0 {
		add(&v.Notes, "SELECT (calls: %d) is in use: a client whose URL ends in /1 to /%d keeps that number", calls, lastDatabase)
	}
	var free []int
	for number := 1; number <= lastDatabase; number++ {
		if _, taken := s.Databases[number]; !taken {
			free = append(free, number)
		}
	}
	onOneNode := false
	for _, old := range s.inUse() {
		number := old
		if old > lastDatabase {
			add(&v.Problems, "database %d is in use (keys: %d), and ringlimit has 0 to %d", old, s.Databases[old], lastDatabase)
		}
		if old > lastDatabase || old == 0 && s.judgeSlots(v) {
			if len(free) == 0 {
				add(&v.Problems, "no database from 1 to %d is free for the clients of database %d", lastDatabase, old)
				continue
			}
			number, free = free[0], free[1:]
		}
		add(&v.URLs, "%s/%d for the clients of database %d (keys: %d)", baseURL, number, old, s.Databases[old])
		onOneNode = onOneNode || number > 0
	}
	if onOneNode {
		add(&v.Notes, "one node at a time serves each of databases 1 to %d, as one Redis does; only database 0 is spread", lastDatabase)
	}
}

// judgeSlots reports whether the clients of database 0 may rely on what only a database with no slots allows.
// Commands such as MGET and MULTI, which Redis counts as incompatible too, may cross slots in ringlimit.
func (s *Survey) judgeSlots(v *Verdict) (needsOneSlot bool) {
	if s.IsCluster || !s.hasScripts() && s.callsOf("rename", "renamenx") == 0 {
		return false
	}
	const rule = "scripts and RENAME must keep to one hash slot in database 0"
	switch {
	case s.Incompatible > 0 && len(s.inUse()) == 1:
		add(&v.Problems, "%s, and cluster_incompatible_ops counts %d commands that did not", rule, s.Incompatible)
	case s.Incompatible > 0:
		add(&v.Unchecked, "%s; cluster_incompatible_ops is %d, but also counts SELECT and other databases", rule, s.Incompatible)
	case s.SamplingPercent == 0:
		add(&v.Unchecked, "%s. Redis 8 counts those that do not in cluster_incompatible_ops, but that sampling is off: "+
			"send CONFIG SET %s 100, let the limiter run, and run this again", rule, samplingSetting)
	default:
		add(&v.Unchecked, "%s. cluster_incompatible_ops is 0 with %d%% of commands sampled, "+
			"but it can miss a key that a script does not pass in KEYS", rule, s.SamplingPercent)
		return false
	}
	return true
}
