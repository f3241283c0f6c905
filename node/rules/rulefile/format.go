package rulefile

import (
	"encoding/base64"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Lines yields a table's rules, policies and groups as a file that Parse reads back. It can be run more than once, and
// holds only the table's listings.
func Lines(t *rules.Table) iter.Seq[string] {
	policies, all, members := t.Policies(), t.ListRules(rules.Enforced, rules.Shadow), t.ListMembers()
	return func(yield func(string) bool) {
		w := writer{yield: yield, policies: policies, globalDefault: t.Definition("").Global}
		w.rules(all)
		w.groups(members)
	}
}

type writer struct {
	yield         func(string) bool
	stopped       bool
	policies      []rules.Entry // those that are yet to be written
	policy        string        // the one being written
	indent        string        // of its "rules:"
	globalDefault bool
	listed        bool // it has had a rule
}

func (w *writer) write(text string) { w.stopped = w.stopped || !w.yield(text) }

func (w *writer) rules(all rules.Listing) {
	for e := range all.All() {
		for w.policy != e.Policy {
			w.nextPolicy()
		}
		if !w.listed {
			w.write(w.indent + "rules:\n")
		}
		w.listed = true
		w.write(w.indent + "  - {" + formatRule(e) + "}\n")
		if w.stopped {
			return
		}
	}
	for len(w.policies) > 0 {
		w.nextPolicy()
	}
	w.endPolicy()
}

func (w *writer) endPolicy() {
	if !w.listed {
		w.write(w.indent + "rules: []\n")
	}
	switch {
	case w.policy != "":
	case w.globalDefault:
		w.write("policies:\n  default: {global: true}\n")
	case len(w.policies) > 0:
		w.write("policies:\n")
	}
}

func (w *writer) nextPolicy() {
	w.endPolicy()
	e := w.policies[0]
	w.policies, w.policy, w.indent, w.listed = w.policies[1:], e.Policy, "    ", false
	w.write("  " + scalar(e.Policy) + ":\n    per: [" + strings.Join(e.Per.Names(), ", ") + "]\n")
	if e.Global {
		w.write("    global: true\n")
	}
}

func formatRule(e rules.Entry) string {
	text := field("user", e.User) + field("group", e.Group) + field("address", rules.FormatRange(e.Address)) +
		field("service", e.Service)
	if len(e.Limits) == 0 {
		text += "limits: " + limit.Unlimited
	} else {
		text += "limits: [" + e.Value() + "]"
	}
	if e.Kind == rules.Shadow {
		text += ", shadow: true"
	}
	return text
}

func field(label, name string) string {
	if name == "" {
		return ""
	}
	return label + ": " + scalar(name) + ", "
}

// maxSimpleKeyBytes is below the length at which YAML needs a key to be marked with "?".
const maxSimpleKeyBytes = 1000

func (w *writer) groups(members rules.Listing) {
	if members.Len() > 0 {
		w.write("groups:\n")
	}
	group := ""
	for e := range members.All() {
		if e.MemberOf != group {
			key := scalar(e.MemberOf)
			if len(key) > maxSimpleKeyBytes {
				key = "? " + key + "\n  "
			}
			w.write("  " + key + ":\n")
		}
		group = e.MemberOf
		w.write("    - " + scalar(e.User) + "\n")
		if w.stopped {
			return
		}
	}
}

// scalar quotes every name that another YAML tool could take for something else.
func scalar(name string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if !utf8.ValidString(name) {
		return `!!binary "` + base64.StdEncoding.EncodeToString([]byte(name)) + `"`
	}
	switch strings.ToLower(name) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
	default:
		if strings.Contains(letters, name[:1]) && strings.TrimLeft(name, letters+"0123456789_-./@") == "" {
			return name
		}
	}
	return strconv.Quote(name) // Go's escapes are all YAML's too
}
