package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/support"
)

const userCommand = "RATELIMIT.USER"

type userCommands struct {
	Show    showUser    `cmd:"" help:"Show every count of a user, and what blocks them."`
	Unblock unblockUser `cmd:"" help:"Lift what denies a user now."`
}

// callerFlags say what a user's calls pass beside the user and the service.
type callerFlags struct {
	Group   string   `env:"-" placeholder:"NAME" help:"The group that the user's calls pass."`
	Account string   `env:"-" placeholder:"NAME" help:"The account that the user's calls pass."`
	Address string   `env:"-" placeholder:"IP" help:"The address that the user's calls come from."`
	With    []string `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"Another attribute that the calls pass. Give it once for each."`
}

// options gives the flags that are set as a command's words.
func (f *callerFlags) options() (words [][]byte) {
	for _, option := range [][2]string{{"GROUP", f.Group}, {"ACCOUNT", f.Account}, {"ADDRESS", f.Address}} {
		if option[1] != "" {
			words = append(words, []byte(option[0]), []byte(option[1]))
		}
	}
	for _, attribute := range f.With {
		name, value, _ := strings.Cut(attribute, "=")
		words = append(words, []byte("WITH"), []byte(name), []byte(value))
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
	text := r.User.String()
	if r.Group != "" {
		text += ", in the group " + r.Group.String() + ","
	}
	switch {
	case len(r.Counts) == 0:
		return text + " has no counts, and is not blocked.\n"
	case r.Blocked:
		text += " is blocked.\n"
	case slices.ContainsFunc(r.Counts, func(c support.Count) bool { return c.Limit == "" }):
		text += " may be blocked: the limit of a count is not known, as only its callers give it.\n"
	default:
		text += " is not blocked.\n"
	}
	if text += formatCounts(r.Counts); r.More > 0 {
		text += fmt.Sprintf("and %d more; give --service\n", r.More)
	}
	return text
}

func formatCounts(counts []support.Count) string {
	rows := [][]string{{"NEXT CALL", "SERVICE", "POLICY", "COUNT OF", "USED", "LIMIT", "FROM"}}
	for _, c := range counts {
		subject, limit := c.Subject.String(), c.Limit
		if c.Shared {
			subject = strings.TrimSpace(subject + " (all callers)")
		}
		for _, a := range c.With {
			subject += " " + a.Name + "=" + a.Value.String()
		}
		if limit == "" && c.Kind == "window" {
			limit = "?/" + formatWait(c.WindowMs)
		}
		rows = append(rows, []string{
			formatNextCall(c), orAny(c.Service), c.Policy, subject, fmt.Sprint(c.Used), cmp.Or(limit, "? ("+c.Kind+")"),
			cmp.Or(c.Rule, sourceWords[c.Source]),
		})
	}
	return formatTable(rows)
}

var sourceWords = map[string]string{
	support.FromBuiltIn: "the built-in default", support.FromCaller: "the caller's LIMIT", support.FromShare: "its fair share",
}

func formatNextCall(c support.Count) string {
	const secondMs = 1000
	wait := formatWait((c.RetryMs + secondMs - 1) / secondMs * secondMs)
	switch {
	case c.RetryMs < 0:
		return "never"
	case c.LockedMs > 0:
		return "in " + wait + " (locked out)"
	case c.Blocked:
		return "in " + wait
	case c.Limit == "":
		return "?"
	}
	return "now"
}

type unblockUser struct {
	userFlags
	Calendar bool `env:"-" help:"Also forget a calendar count that is spent. Its usage is then lost to billing."`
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
	text := "Nothing was lifted.\n"
	if len(u.Lifted) > 0 {
		text = "Lifted:\n" + formatCounts(u.Lifted)
	}
	if len(u.Blocking) == 0 {
		return text + "Nothing blocks the user now.\n"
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
	{func(c support.Count) bool { return c.RetryMs < 0 }, "A limit of 0, or a total that is spent, holds until its rule or override changes."},
	{func(c support.Count) bool { return c.RetryMs > 0 && c.Shared }, "--shared forgets a count that all callers share."},
	{
		func(c support.Count) bool { return c.RetryMs > 0 && c.Kind == "calendar" },
		"--calendar forgets a calendar count. An override lifts it and keeps the usage.",
	},
}
