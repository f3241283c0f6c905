package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
)

const userCommand = "RATELIMIT.USER"

type userCommands struct {
	Show    showUser    `cmd:"" help:"Show the denied calls and the counts of a user, and what blocks them now."`
	Unblock unblockUser `cmd:"" help:"Lift what denies a user now."`
}

// callerFlags say what a user's calls pass beside the user and the service.
type callerFlags struct {
	Group   string      `env:"-" placeholder:"NAME" help:"The group that the user's calls pass."`
	Account string      `env:"-" placeholder:"NAME" help:"The account that the user's calls pass."`
	Address string      `env:"-" placeholder:"IP" help:"The address that the user's calls come from."`
	With    []attribute `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"Another attribute that the calls pass. Give it once for each."`
}

type attribute struct{ name, value string }

// UnmarshalText reads NAME=VALUE.
func (a *attribute) UnmarshalText(text []byte) error {
	var found bool
	if a.name, a.value, found = strings.Cut(string(text), "="); !found {
		return fmt.Errorf("%q is not NAME=VALUE", text)
	}
	return nil
}

// options gives the flags that are set as a command's words.
func (f *callerFlags) options() (words [][]byte) {
	for _, option := range [][2]string{{"GROUP", f.Group}, {"ACCOUNT", f.Account}, {"ADDRESS", f.Address}} {
		if option[1] != "" {
			words = append(words, []byte(option[0]), []byte(option[1]))
		}
	}
	for _, a := range f.With {
		words = append(words, []byte("WITH"), []byte(a.name), []byte(a.value))
	}
	return words
}

type userFlags struct {
	User    string `arg:"" help:"The user."`
	Service string `env:"-" placeholder:"NAME" help:"Only this service."`
	callerFlags
	jsonFlag
	connectFlags
}

func (f *userFlags) args(subcommand string) []any {
	args := []any{userCommand, subcommand, f.User}
	if f.Service != "" {
		args = append(args, "SERVICE", f.Service)
	}
	for _, word := range f.options() {
		args = append(args, word)
	}
	return args
}

type showUser struct{ userFlags }

// Run changes nothing.
func (f *showUser) Run(in *invocation) error {
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		answer, err := askJSON[report](in, client, f.args("SHOW")...)
		return f.format(answer), err
	})
}

type report support.Report

func (r report) String() string {
	text := formatWord(r.User)
	if r.Group != "" {
		text += ", in the group " + r.Group.String() + ","
	}
	switch {
	case r.Blocked:
		text += " is blocked.\n"
	case slices.ContainsFunc(r.Calls, func(c support.Call) bool { return !c.Bare && c.Error == "" }):
		text += " is not blocked.\n"
	case slices.ContainsFunc(r.Calls, func(c support.Call) bool { return c.Error != "" }):
		text += " was denied a call that is now an error.\n"
	default:
		text += " has no denied call on record.\n"
	}
	if r.Incomplete {
		text += "A node did not answer, so some denied calls may be missing.\n"
	}
	for i, call := range r.Calls {
		text += formatCall(call, slices.IndexFunc(r.Counts, func(c support.Count) bool { return c.Call == i && c.Blocked }), r.Counts)
	}
	if len(r.Counts) > 0 {
		text += "\n" + formatCounts(r.Counts)
	}
	if more := r.More + r.MoreCalls; more > 0 {
		text += fmt.Sprintf("and %d more; give --service\n", more)
	}
	return text
}

// formatCall takes the place among the counts of the one that blocks the call longest, or -1.
func formatCall(call support.Call, blocking int, counts []support.Count) string {
	text := "\nRATELIMIT"
	for _, word := range call.Words {
		text += " " + formatWord(word)
	}
	if d := call.Denied; d != nil {
		text += fmt.Sprintf("\n  denied %s ago by the policy %s, per %s: %s", formatSeconds(d.AgoMs), d.Policy, d.Per, formatWhose(d.Whose))
	}
	switch {
	case call.Error != "":
		return text + "\n  now an error: " + call.Error + "\n"
	case !call.Blocked:
		return text + "\n  now allowed\n"
	case blocking < 0:
		return text + "\n  now blocked\n"
	}
	return text + fmt.Sprintf("\n  now blocked by %s; next call %s\n", counts[blocking].Limit, formatNextCall(counts[blocking]))
}

// quoteEscaper leaves wide spaces and joiners as they are, which strconv.Quote does not.
var quoteEscaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// formatWord shows where a name with a space starts and ends.
func formatWord(word tally.Name) string {
	text := word.String()
	if text == string(word) && strings.Contains(text, " ") {
		return `"` + quoteEscaper.Replace(text) + `"`
	}
	return text
}

func formatWhose(w support.Whose) string {
	text := w.Subject.String()
	if w.Shared {
		text = strings.TrimSpace(text + " (all callers)")
	}
	for _, a := range w.With {
		text += " " + a.Name + "=" + a.Value.String()
	}
	return text
}

func formatCounts(counts []support.Count) string {
	rows := [][]string{{"NEXT CALL", "SERVICE", "POLICY", "COUNT OF", "USED", "LIMIT", "FROM"}}
	for _, c := range counts {
		limit := c.Limit
		if limit == "" && c.Kind == "window" {
			limit = "?/" + formatWait(c.WindowMs)
		}
		rows = append(rows, []string{
			formatNextCall(c), orAny(c.Service), c.Policy, formatWhose(c.Whose), strings.TrimSpace(fmt.Sprint(c.Used, " ", c.Unit)),
			cmp.Or(limit, "? ("+c.Kind+")"), formatSource(c),
		})
	}
	return formatTable(rows)
}

var sourceWords = map[string]string{
	support.FromBuiltIn: "the built-in default", support.FromCaller: "the caller's LIMIT", support.FromShare: "its fair share",
}

func formatSource(c support.Count) string {
	if c.LeftMs > 0 {
		return c.Rule + ", " + formatSeconds(c.LeftMs) + " left"
	}
	return cmp.Or(c.Rule, sourceWords[c.Source])
}

// formatSeconds rounds a time up.
func formatSeconds(ms int64) string {
	const secondMs = 1000
	return formatWait((max(ms, 1) + secondMs - 1) / secondMs * secondMs)
}

func formatNextCall(c support.Count) string {
	switch {
	case c.Call == support.NoCall && c.LockedMs > 0:
		return "? (lockout of " + formatSeconds(c.LockedMs) + ")"
	case c.Call == support.NoCall:
		return "?"
	case !c.Blocked:
		return "now"
	case c.RetryMs < 0:
		return "never"
	case c.LockedMs > 0:
		return "in " + formatSeconds(c.RetryMs) + " (locked out)"
	case c.Kind == "concurrent" && c.Capacity > 0:
		return "when a call ends"
	}
	return "in " + formatSeconds(c.RetryMs)
}

type unblockUser struct {
	userFlags
	Calendar bool `env:"-" help:"Also forget a calendar count or a total that is spent. Its usage is then lost to billing."`
	Shared   bool `env:"-" help:"Also forget a count that all callers share."`
}

// Run succeeds even if something still blocks, and says what.
func (f *unblockUser) Run(in *invocation) error {
	args := f.args("UNBLOCK")
	if f.Calendar {
		args = append(args, "CALENDAR")
	}
	if f.Shared {
		args = append(args, "SHARED")
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		answer, err := askJSON[unblocked](in, client, args...)
		return f.format(answer), err
	})
}

type unblocked support.Unblocked

func (u unblocked) String() string {
	if w := u.Withheld; w != nil {
		return fmt.Sprintf("Lifted: %d. Still blocking: %d. It takes the right read to see which.\n", w.Lifted, w.Blocking)
	}
	text := "Nothing was lifted.\n"
	if len(u.Lifted) > 0 {
		text = "Lifted:\n" + formatCounts(u.Lifted)
	}
	if len(u.Blocking) == 0 {
		return text + "Nothing blocks the calls that `user show` lists.\n"
	}
	text += "Still blocking:\n" + formatCounts(u.Blocking)
	for _, way := range waysToLift {
		if slices.ContainsFunc(u.Blocking, way.fits) {
			text += way.advice + "\n"
		}
	}
	return text
}

var waysToLift = []struct {
	fits   func(support.Count) bool
	advice string
}{
	{
		func(c support.Count) bool { return c.Unsure },
		"Real calls may meet another limit, so the count stays. Give what they pass, such as --group, or use RATELIMIT.RESET.",
	},
	{
		func(c support.Count) bool { return c.RetryMs < 0 && !c.Unsure && !c.EmptyingHelps() },
		"A limit below the call's cost holds until its rule changes.",
	},
	{func(c support.Count) bool { return c.Source == support.FromOverride }, "An override holds until it ends or is deleted."},
	{func(c support.Count) bool { return c.EmptyingHelps() && c.Shared }, "--shared forgets a count that all callers share."},
	{
		func(c support.Count) bool { return c.EmptyingHelps() && c.Kind == "calendar" },
		"An override or a higher limit lifts a calendar count or a total, and keeps the usage. An admin's --calendar forgets it.",
	},
}
