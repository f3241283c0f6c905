package rulefile

import (
	"encoding/base64"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Lines yields a table as a file that Parse reads back. It can be run more than once, and holds only the table's listings.
func Lines(t *rules.Table) iter.Seq[string] {
	policies, all, members := t.Policies(), t.ListRules(rules.Enforced, rules.Shadow), t.ListMembers()
	users, accounts := t.ListProfiles(rules.UserProfile), t.ListProfiles(rules.AccountProfile)
	return func(yield func(string) bool) {
		w := writer{yield: yield, policies: policies, policy: t.Definition("")}
		w.declared("units", t.Declared(rules.DeclaredUnit))
		w.declared("stored", t.Declared(rules.StoredAttribute))
		w.rules(all)
		w.groups(members)
		if users.Len()+accounts.Len() > 0 {
			w.write("profiles:\n")
		}
		w.profiles("users", users)
		w.profiles("accounts", accounts)
	}
}

type writer struct {
	yield    func(string) bool
	stopped  bool
	policies []rules.Entry // those that are yet to be written
	policy   rules.Entry   // the one being written
	indent   string        // of its "rules:"
	listed   bool          // it has had a rule
}

func (w *writer) write(text string) { w.stopped = w.stopped || !w.yield(text) }

func (w *writer) declared(label string, names []string) {
	if len(names) > 0 {
		w.write(label + ": " + formatNames(names) + "\n")
	}
}

func (w *writer) rules(all rules.Listing) {
	for e := range all.All() {
		for w.policy.Policy != e.Policy {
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
	case w.policy.Policy != "":
	case w.policy.Global && len(w.policy.Prices) == 0: // as in older backups, which a restore compares as text
		w.write("policies:\n  default: {global: true}\n")
	case !w.policy.IsImplied():
		w.write("policies:\n  default:\n")
		w.options()
	case len(w.policies) > 0:
		w.write("policies:\n")
	}
}

func (w *writer) nextPolicy() {
	w.endPolicy()
	w.policy, w.policies, w.indent, w.listed = w.policies[0], w.policies[1:], "    ", false
	w.write("  " + scalar(w.policy.Policy) + ":\n    per: " + formatNames(w.policy.Per.Names()) + "\n")
	w.options()
}

// options writes all of the policy's definition but its per.
func (w *writer) options() {
	if w.policy.Global {
		w.write("    global: true\n")
	}
	if w.policy.Fair != "" {
		w.write("    fair: " + scalar(w.policy.Fair) + "\n")
	}
	if len(w.policy.Prices) > 0 {
		w.write("    prices:\n")
	}
	for _, row := range w.policy.Prices {
		var prices []string
		for _, price := range row.Prices {
			prices = append(prices, scalar(price.Unit.String())+": "+limit.FormatPrice(price.Nanos))
		}
		w.write("      - {" + withField(row.With) + strings.Join(prices, ", ") + "}\n")
	}
}

func formatRule(e rules.Entry) string {
	text := field("user", e.User) + field("group", e.Group) + field("address", rules.FormatRange(e.Address)) +
		field("service", e.Service) + withField(e.With)
	if len(e.Limits) == 0 {
		text += "limits: " + limit.Unlimited
	} else {
		text += "limits: [" + limit.FormatList(e.Limits) + "]"
	}
	if e.Weight != 0 {
		text += ", weight: " + strconv.Itoa(e.Weight)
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

func withField(list attr.List) string {
	if list == "" {
		return ""
	}
	return "with: " + formatList(list) + ", "
}

func formatList(list attr.List) string {
	var pairs []string
	for name, value := range list.All() {
		pairs = append(pairs, scalar(name)+": "+scalar(value))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

func formatNames(names []string) string {
	var scalars []string
	for _, name := range names {
		scalars = append(scalars, scalar(name))
	}
	return "[" + strings.Join(scalars, ", ") + "]"
}

func (w *writer) groups(members rules.Listing) {
	if members.Len() > 0 {
		w.write("groups:\n")
	}
	group := ""
	for e := range members.All() {
		if e.MemberOf != group {
			w.write(formatKey("  ", e.MemberOf) + "\n")
		}
		group = e.MemberOf
		w.write("    - " + scalar(e.User) + "\n")
		if w.stopped {
			return
		}
	}
}

func (w *writer) profiles(label string, all rules.Listing) {
	if all.Len() > 0 {
		w.write("  " + label + ":\n")
	}
	for e := range all.All() {
		w.write(formatKey("    ", e.User) + " " + formatList(e.Profile) + "\n")
		if w.stopped {
			return
		}
	}
}

// maxSimpleKeyBytes is below the length at which YAML needs a key to be marked with "?".
const maxSimpleKeyBytes = 1000

func formatKey(indent, name string) string {
	key := scalar(name)
	if len(key) > maxSimpleKeyBytes {
		key = "? " + key + "\n" + indent
	}
	return indent + key + ":"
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
