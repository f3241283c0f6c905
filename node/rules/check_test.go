package rules

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

func expectError(t *testing.T, what any, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%v gave %v; want %q", what, err, want)
	}
}

func deleted(e Entry) Entry { return Entry{Key: e.Key, Deleted: true} }

func TestBadEntries(t *testing.T) {
	with := func(text string) attr.List { return must(parseList(text)) }
	for want, e := range map[string]Entry{
		"its user twice":           {Key: Key{User: "u", With: with("user=v*")}},
		"service beside with":      {Key: Key{With: with("service=s")}},
		"address beside with":      {Key: Key{With: with("address=1*")}},
		"malformed":                {Key: Key{With: with("b=1") + with("a=1")}},
		"can have no weight":       {Weight: 2},
		"from 1 to 10000":          {Weight: MaxWeight + 1, Limits: perSecond(1)},
		"cannot set the group":     profile(UserProfile, "u", "group=g"),
		"cannot set the account":   profile(AccountProfile, "a", "account=b"),
		"a name and an attribute":  profile(UserProfile, "u", ""),
		"word of the grammar":      declare(DeclaredUnit, "calls"),
		"service cannot be stored": declare(StoredAttribute, "service"),
		"in lower case":            declare(StoredAttribute, "Plan"),
		"cannot be global":         define("p", "model; global; fair account"),
		"nothing to share":         define("p", "account; fair account"),
		"the same units":           define("p", "account; price a=1 with m=x; price a=1 b=1"),
		"no call is free":          define("p", "account; price a=1 with m=x"),
		"must be the last":         define("p", "account; price a=1; price a=2"),
		"1 to 8 units":             define("p", "account; price a=1 b=1 c=1 d=1 e=1 f=1 g=1 h=1 i=1"),
		"about 64 KB":              define("p", "account"+strings.Repeat("; price a=1 with m=x", 4000)+"; price a=1"),
	} {
		expectError(t, e.Key, e.Validate(), want)
	}
}

func TestTextIsReadBack(t *testing.T) {
	awkward := attr.List("").Put("a", `x; price b=1 with "c"`).Put("b", "\xff\u3000=").Put("with", "with")
	priced := define("p", "a, b; fair c; price w=1 x=0.000000001; price w=2 x=0")
	priced.Prices[0].With = awkward
	for _, e := range []Entry{priced, {Key: Key{Kind: UserProfile, User: "u"}, Profile: awkward}, rule("", "a=b", "1/1s, 2 total; weight 7")} {
		stored, _ := tableOf(e).Get(e.Key)
		if again := entry(e.Key, e.Text()); !reflect.DeepEqual(again, e) || !reflect.DeepEqual(stored, e) {
			t.Errorf("%v came back as %v and %v", e, again, stored)
		}
	}
}

// A change that Admit takes must leave a table that Check takes, and one that it refuses must not.
func TestAdmitAndCheck(t *testing.T) {
	table := modelAPI().Stored
	for _, c := range []struct {
		e    Entry
		want string
	}{
		{rule("", "", "1 output/1s"), ""},
		{rule("", "", "1 inptu/1s"), "the unit inptu is not declared"},
		{as(Shadow, rule("budget", "", "1 inptu/1s")), "policy budget: the unit inptu"},
		{define("new", "account; price inptu=1"), "the unit inptu"},
		{deleted(declare(DeclaredUnit, "spare")), ""},
		{deleted(declare(DeclaredUnit, "output")), "the unit output"},
		{rule("budget", "", "1/1s; weight 2"), "only if its policy is fair"},
		{define("provider", "model"), "only if its policy is fair"},
		{rule("provider", "model=own", "1/1s lockout 1m"), "cannot have a lockout"},
		{rule("provider", "account=a service=chat", "2M input/1m; weight 9"), ""},
		{rule("provider", "account=a service=chat", "1M input/1m"), "differ only in weight"},
		{rule("provider", "service=embed", "1M input/1m"), "differ only in weight"},
		{rule("provider", "model=big-*", "1M input/1m"), ""},
		{rule("provider", "model=big-* plan=pro", "1M input/1m"), "differ only in weight"},
		{rule("provider", "account=a service=chat", "0/1s"), ""},
		{rule("provider", "account=a service=chat", "unlimited"), ""},
		{define("project", "model; fair account"), "differ only in weight"},
	} {
		next, _ := table.With(BatchOf(c.e))
		expectError(t, c.e, table.Admit(c.e), c.want)
		expectError(t, c.e, next.Check(), c.want)
	}
}

func TestAFairPolicyNeedsTheRuleThatHidesAnother(t *testing.T) {
	hiding, weighted := rule("p", "model=a", "1/1s"), rule("p", "model=a plan=pro", "1/1s; weight 2")
	table := tableOf(define("p", "model; fair account"), rule("p", "", "2/1s"), hiding, weighted)
	expectError(t, "the table", table.Check(), "")
	expectError(t, "the deletion", table.Admit(deleted(hiding)), "differ only in weight")
	draft := table.Draft()
	draft.Add(BatchOf(deleted(weighted)))
	draft.Add(BatchOf(deleted(hiding)))
	expectError(t, "the second deletion", draft.Check(), "")
}

func TestARuleIsRefusedInItsOtherSpelling(t *testing.T) {
	table := tableOf(define("p", "account"), rule("p", "user=acme model=m", "1/1s"), rule("p", "account=big", "1/1s"), rule("", "user=bob", "1/1s"))
	for _, c := range [][3]string{
		{"p", "account=acme model=m", "[rule policy=p user=acme with model=m] matches the same calls"},
		{"p", "user=a account=b", "its account twice"},
		{"p", "user=big", "matches the same calls"},
		{"p", "account=acme", ""}, {"p", "account=big", ""}, {"p", "model=m", ""}, {"", "account=bob", ""},
	} {
		expectError(t, c, table.Admit(rule(c[0], c[1], "2/1s")), c[2])
	}
}

func TestOverlaps(t *testing.T) {
	for conditions, want := range map[string]string{
		"model=a, plan=pro":                     "[rule policy=p with model=a] beats [rule policy=p with plan=pro] only by the alphabet",
		"model=ab* service=s, model=a* plan=p*": "",
		"model=ab*, model=a* plan=p*":           "only by the alphabet",
		"model=b*, model=* plan=p":              "only by the alphabet",
		"model=ab*, model=b* plan=p*":           "",
		"model=a, plan=pro, model=a plan=pro":   "",
		"model=a service=s, plan=pro service=t": "",
		"model=a service=s, plan=pro service=s": "only by the alphabet",
		"project=web, plan=pro":                 "",
		"model=a, group=g":                      "",
		"user=acme, account=acme":               "for all its calls",
	} {
		entries := []Entry{define("p", "account, project")}
		for i, text := range strings.Split(conditions, ",") {
			entries = append(entries, rule("p", text, fmt.Sprint(i+1, "/1s")))
		}
		notes := setOf(entries...).Overlaps()
		if len(notes) != min(len(want), 1) || want != "" && !strings.Contains(notes[0], want) {
			t.Errorf("%s gave %q; want %q", conditions, notes, want)
		}
	}
}

func TestAChangeOfUnitAbandonsACalendarCount(t *testing.T) {
	table := tableOf(rule("", "", "5 input/calendar month"))
	for text, abandons := range map[string]bool{"9 input/calendar month from 3": false, "5 output/calendar month": true, "5 input total": true} {
		if got := table.Describe(BatchOf(rule("", "", text)), 0).Abandoning; (got != "") != abandons {
			t.Errorf("%s gave %q", text, got)
		}
	}
}
