package rulefile

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Format writes a table's rules and groups as a file that Parse reads back, one line for each.
// It does without the YAML library's tree, which takes a kilobyte for every rule.
func Format(t *rules.Table) []byte {
	out := []byte("rules:")
	all := rules.Sort(t.All(rules.Enforced, rules.Shadow))
	if len(all) == 0 {
		out = append(out, " []"...)
	}
	out = append(out, '\n')
	var line []byte
	for _, e := range all {
		line = appendRule(line[:0], e)
		out = rules.Append(out, line)
	}
	return appendGroups(out, t)
}

func appendRule(out []byte, e *rules.Entry) []byte {
	out = append(out, "  - {"...)
	for i, value := range []string{e.User, e.Group, e.Service} {
		if value != "" {
			out = fmt.Appendf(out, "%s: %s, ", ruleFields[i], scalar(value))
		}
	}
	if len(e.Limits) == 0 {
		out = append(out, "limits: "+limit.Unlimited...)
	} else {
		out = append(out, "limits: ["+e.Value()+"]"...)
	}
	if e.Kind == rules.Shadow {
		out = append(out, ", shadow: true"...)
	}
	return append(out, "}\n"...)
}

// maxSimpleKeyBytes is below the length at which YAML needs a key to be marked with "?".
const maxSimpleKeyBytes = 1000

func appendGroups(out []byte, t *rules.Table) []byte {
	members := rules.Sort(t.All(rules.Member))
	slices.SortStableFunc(members, func(a, b *rules.Entry) int { return strings.Compare(a.MemberOf, b.MemberOf) })
	if len(members) > 0 {
		out = append(out, "groups:\n"...)
	}
	for i, e := range members {
		if i == 0 || e.MemberOf != members[i-1].MemberOf {
			key := scalar(e.MemberOf)
			if len(key) > maxSimpleKeyBytes {
				key = "? " + key + "\n  "
			}
			out = rules.Append(out, []byte("  "+key+":\n"))
		}
		out = rules.Append(out, []byte("    - "+scalar(e.User)+"\n"))
	}
	return out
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
