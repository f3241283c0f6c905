package laws

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A case has lines of "command => reply", where the reply is a regular expression without its outer brackets.
// "+5s" moves the clock. It starts at noon on 10 March 2027, unless its first line is "@" and another time.
var cases = map[string]string{
	"a forced repeat charges no count that its first call did not reach": `
		RATELIMIT.POLICY SET plan PER account => OK
		RATELIMIT ann s ACCOUNT y COST 13 ID r => 1 .*
		RATELIMIT.RULE SET POLICY plan LIMIT 0/1m => OK
		RATELIMIT ann s ACCOUNT y COST 13 FORCE ID r => 0 0 .*
		RATELIMIT.RULE SET POLICY plan LIMIT 50/1m => OK
		RATELIMIT.PEEK ann s ACCOUNT y => 1 50 50 .*`,

	"a pair that costs nothing claims no share": `
		RATELIMIT.POLICY SET pool PER none FAIR user => OK
		RATELIMIT.RULE SET POLICY pool LIMIT 100/10s => OK
		RATELIMIT ann s COST 90 => 1 .*
		RATELIMIT bob s COST 0 AND cy s COST 16 => 0 .*
		RATELIMIT.PEEK ann s POLICY pool => 0 49 0 .*`,

	"a wait past an override knows the units that it lifted": `
		RATELIMIT.RULE SET LIMIT 100~input/1m => OK
		RATELIMIT ann s COST input 100 => 1 .*
		RATELIMIT.RULE SET LIMIT 0/1m FOR 3s => OK
		RATELIMIT ann s COST input 5 => 0 0 0 60000 .*
		RATELIMIT bob s COST input 5 => 0 0 0 3000 .*`,

	"a share follows settlements, refunds, undoing and a reset": `
		RATELIMIT.POLICY SET pool PER account FAIR user => OK
		RATELIMIT.POLICY SET last PER service => OK
		RATELIMIT.RULE SET POLICY pool LIMIT 100/10s => OK
		RATELIMIT.RULE SET POLICY last SERVICE shut LIMIT 0/1s => OK
		RATELIMIT ann s ACCOUNT x COST 90 ID a DETAIL => 1 .*\[pool 100/10s 1 10 0 10000\] \[pool 100/10s 1 10 0 10000\].
		RATELIMIT.PEEK bob s ACCOUNT x COST 16 => 0 100 10 .*
		RATELIMIT.PEEK ann s ACCOUNT x => 1 .*
		RATELIMIT bob s ACCOUNT x COST 16 => 0 100 10 .*
		RATELIMIT.PEEK ann s ACCOUNT x VERBOSE => 0 49 0 10000 .*\[pool 49/10s 0 0 10000 10000 0 account,user\].
		RATELIMIT.SETTLE ann s ID a COST 30 => 1
		RATELIMIT ann shut ACCOUNT x COST 10 => 0 0 .*
		RATELIMIT.PEEK ann s ACCOUNT x => 1 49 19 .*
		RATELIMIT.REFUND ann s ACCOUNT x COST 5 => 1 49 24 .*
		RATELIMIT bob s ACCOUNT x COST 16 => 1 48 32 .*
		RATELIMIT.RESET ann s ACCOUNT x POLICY pool => 1
		RATELIMIT.PEEK ann s ACCOUNT x POLICY pool DETAIL => 1 .*\[pool 100/10s 1 100 0 0\] \[pool 100/10s 1 100 0 0\].`,

	"a call that can never pass, or that its own limit denies, makes nobody hungry": `
		RATELIMIT.POLICY SET pool PER none FAIR user => OK
		RATELIMIT.RULE SET POLICY pool LIMIT 100/10s => OK
		RATELIMIT ann s COST 90 => 1 .*
		RATELIMIT bob s COST 101 POLICY pool => 0 100 10 -1 .*
		RATELIMIT bob s COST 20 LIMIT 5/1s => 0 .*
		RATELIMIT ann s COST 5 => 1 .*`,

	"a peek under another rule does not refill a bucket": `
		RATELIMIT.RULE SET LIMIT 10/1h~burst~10 => OK
		RATELIMIT.RULE SET GROUP pro LIMIT 100000/1h~burst~1000 => OK
		RATELIMIT ann s COST 10 => 1 10 0 .*
		RATELIMIT.PEEK ann s GROUP pro => 1 1000 990 .*
		+500ms
		RATELIMIT ann s COST 10 => 0 10 0 3599500 .*`,

	"settling returns no tokens that have refilled": `
		RATELIMIT.RULE SET LIMIT 100/1s~burst~100 => OK
		RATELIMIT ann s COST 100 ID a => 1 .*
		+1100ms
		RATELIMIT ann s COST 100 ID b => 1 .*
		+1100ms
		RATELIMIT ann s COST 100 ID c => 1 .*
		+1100ms
		RATELIMIT ann s COST 100 ID d => 1 .*
		+1100ms
		RATELIMIT ann s COST 100 => 1 .*
		RATELIMIT.SETTLE ann s ID a COST 0 => 1
		RATELIMIT ann s COST 100 => 0 100 0 1000 .*
		RATELIMIT.SETTLE ann s ID b COST 0 => 1
		RATELIMIT ann s COST 100 => 0 100 0 1000 .*
		RATELIMIT.SETTLE ann s ID c COST 0 => 1
		RATELIMIT ann s COST 100 => 0 100 0 1000 .*
		RATELIMIT.SETTLE ann s ID d COST 0 => 1
		RATELIMIT ann s COST 100 => 0 100 0 1000 .*`,

	"a refund returns no tokens that have refilled": `
		RATELIMIT.RULE SET LIMIT 100/1s~burst~100 => OK
		RATELIMIT ann s COST 100 => 1 .*
		+1100ms
		RATELIMIT ann s COST 100 => 1 .*
		RATELIMIT.REFUND ann s COST 100 AGE 1100 => 0 100 0 .*
		RATELIMIT.REFUND ann s COST 30 => 1 100 30 .*`,

	"under steady load a smaller settlement returns tokens": `
		RATELIMIT.RULE SET LIMIT 100/1s~burst~100 => OK
		RATELIMIT ann s COST 80 ID a => 1 100 20 .*` + strings.Repeat(`
		+100ms
		RATELIMIT ann s COST 10 => 1 100 20 .*`, 30) + `
		RATELIMIT.SETTLE ann s ID a COST 30 => 1
		RATELIMIT.PEEK ann s => 1 100 70 .*`,

	"a forced call over the limit charges once, and can be settled": `
		RATELIMIT.POLICY SET plan PER account => OK
		RATELIMIT.RULE SET POLICY plan LIMIT 100/calendar~month => OK
		RATELIMIT.RULE SET UNLIMITED => OK` + strings.Repeat(`
		RATELIMIT ann s ACCOUNT acme COST 150 FORCE ID x => 0 100 0 .*`, 3) + `
		RATELIMIT.SETTLE ann s ID x COST 40 => 1
		RATELIMIT.PEEK ann s ACCOUNT acme => 1 100 60 .*`,

	"undoing a call ends only a lockout that it helped to start": `
		RATELIMIT.RULE SET LIMIT 3/1s~lockout~1h => OK
		RATELIMIT ann s ID old => 1 .*
		+2s
		RATELIMIT ann s COST 3 ID new => 1 .*
		RATELIMIT ann s => 0 3 0 3600000 .*
		RATELIMIT.SETTLE ann s ID old COST 0 => 1
		+500ms
		RATELIMIT ann s => 0 3 0 3599500 .*
		RATELIMIT.SETTLE ann s ID new COST 0 => 1
		RATELIMIT ann s => 1 3 2 .*`,

	"a service does not inherit another's hits, however many there are": `
		RATELIMIT.POLICY SET plan PER account => OK` + numbered(18, `
		RATELIMIT.RULE SET POLICY plan SERVICE s# LIMIT 5/1h#s => OK`) + `
		RATELIMIT ann s16 COST 5 => 1 5 0 .*
		RATELIMIT ann s17 => 1 5 4 .*`,

	"an edited window and an override start with the old hits": `
		RATELIMIT.RULE SET LIMIT 5/1h => OK
		RATELIMIT ann s COST 3 => 1 5 2 .*
		RATELIMIT.RULE SET LIMIT 5/2h => OK
		+1s
		RATELIMIT ann s => 1 5 1 .*
		RATELIMIT.RULE SET USER ann LIMIT 9/1m FOR 10s => OK
		+1s
		RATELIMIT ann s => 1 9 4 .*
		+9s
		RATELIMIT ann s => 0 5 0 51000 .*`,

	"a block by an override gives the time to its end": `
		RATELIMIT.RULE SET USER ann LIMIT 0/1m FOR 3s => OK
		+1s
		RATELIMIT ann s => 0 0 0 2000 .*
		+2s
		RATELIMIT ann s => 1 .*`,

	"a window can settle a priced cost that is past every limit": `
		RATELIMIT.UNIT ADD input => .*
		RATELIMIT.POLICY SET budget PER account PRICE input=1000000 => OK
		RATELIMIT.RULE SET POLICY budget LIMIT 4G/31d => OK
		RATELIMIT ann s POLICY budget COST input 4000000000 FORCE ID a => 0 4000000000 0 .*
		RATELIMIT.SETTLE ann s ID a COST input 1000 => 1
		RATELIMIT.PEEK ann s POLICY budget => 1 4000000000 3000000000 .*`,

	"a call forced during a lockout cannot end it, even in its first millisecond": `
		RATELIMIT.RULE SET LIMIT 3/1s~lockout~1h => OK
		RATELIMIT ann s COST 3 => 1 .*
		RATELIMIT ann s FORCE ID starts => 0 3 0 3600000 .*
		RATELIMIT ann s FORCE ID after => 0 3 0 3600000 .*
		RATELIMIT.SETTLE ann s ID after COST 0 => 1
		RATELIMIT.PEEK ann s => 0 3 0 3600000 .*
		RATELIMIT.SETTLE ann s ID starts COST 0 => 1
		RATELIMIT.PEEK ann s => 0 3 0 1000 .*`,

	"under an override, a caller's calendar limit keeps off the rule's count": `
		RATELIMIT.RULE SET LIMIT 10/calendar~month => OK
		RATELIMIT ann s COST 8 => 1 10 2 .*
		RATELIMIT.RULE SET USER ann LIMIT 0/1m FOR 3s => OK
		RATELIMIT ann s LIMIT 5/calendar~month~from~5 => 0 0 0 3000 .*
		RATELIMIT.RULE SET USER ann UNLIMITED FOR 3s => OK
		RATELIMIT ann s LIMIT 5/calendar~month~from~5 => 1 .*
		+3s
		RATELIMIT.PEEK ann s => 1 10 2 .*
		RATELIMIT.PEEK ann s LIMIT 5/calendar~month~from~5 => 1 5 4 .*`,

	"the wait past an override heeds the rule's limits in every unit": `
		RATELIMIT.UNIT ADD input output => .*
		RATELIMIT.RULE SET LIMIT 10~input/1h LIMIT 10~output/calendar~day => OK
		RATELIMIT ann s COST input 10 => 1 .*
		RATELIMIT bob s COST output 10 => 1 .*
		RATELIMIT.RULE SET SERVICE s LIMIT 0/1m FOR 3s => OK
		RATELIMIT ann s COST input 1 => 0 0 0 3600000 .*
		RATELIMIT bob s COST input 1 => 0 0 0 43200000 .*
		RATELIMIT cat s COST input 1 => 0 0 0 3000 .*
		RATELIMIT.RULE SET SERVICE s LIMIT 5/1m FOR 3s => OK
		RATELIMIT ann s COST input 1 ID a => 1 5 4 .*
		RATELIMIT ann s COST input 1 ID a => 1 5 4 .*
		RATELIMIT.SETTLE ann s ID a COST 0 => 1
		RATELIMIT.PEEK ann s => 1 5 5 .*`,

	"calls in flight start no lockout": `
		RATELIMIT.RULE SET LIMIT 3/15m~lockout~1h => OK` + numbered(3, `
		RATELIMIT ann login ID r# HOLD 1m => 1 .*`) + `
		RATELIMIT ann login ID r3 HOLD 1m => 0 3 0 900000 .*` + numbered(3, `
		RATELIMIT.SETTLE ann login ID r# COST 1 => 1`) + `
		RATELIMIT ann login ID r4 HOLD 1m => 0 3 0 3600000 .*`,

	"a period keeps its hits and its end when the zone changes": `
		RATELIMIT.RULE SET LIMIT 50/calendar~day => OK
		RATELIMIT ann s COST 40 => 1 50 10 0 43200000 .*
		RATELIMIT.RULE SET LIMIT 50/calendar~day~in~America/Vancouver => OK
		RATELIMIT ann s COST 5 => 1 50 5 0 43200000 .*
		RATELIMIT ann s COST 6 => 0 50 5 43200000 .*
		+12h
		RATELIMIT ann s COST 6 => 1 50 44 0 28800000 .*`,

	"a period keeps its hits and its end when the start day changes": `
		RATELIMIT.POLICY SET plan PER account => OK
		RATELIMIT.RULE SET POLICY plan LIMIT 50/calendar~month => OK
		RATELIMIT ann s ACCOUNT acme COST 40 => 1 50 10 0 1857600000 .*
		RATELIMIT.RULE SET POLICY plan USER acme LIMIT 50/calendar~month~from~15 => OK
		RATELIMIT ann s ACCOUNT acme COST 5 => 1 50 5 0 1857600000 .*
		+120h
		RATELIMIT ann s ACCOUNT acme COST 6 => 0 50 5 1425600000 .*
		+396h
		RATELIMIT ann s ACCOUNT acme COST 6 => 1 50 44 0 1209600000 .*`,

	"a call that a later slot denies does not start a period of another calendar": `
		RATELIMIT.RULE SET LIMIT 2/calendar~month~from~31 => OK
		RATELIMIT.RULE SET GROUP pro LIMIT 2/calendar~month => OK
		RATELIMIT ann s GROUP pro => 1 2 1 .*
		RATELIMIT ann s LIMIT 7/calendar~month~from~31 AND bob s COST 3 => 0 .*
		RATELIMIT.PEEK ann s => 1 2 1 .*`,

	"a settled id stays settled when a later slot denies its next call": `
		RATELIMIT ann s AND bob s LIMIT 1/1m ID x => 1 .*
		RATELIMIT.SETTLE ann s ID x => 1
		RATELIMIT ann s AND bob s LIMIT 1/1m ID x => 0 .*
		RATELIMIT.SETTLE ann s ID x COST 0 => 1
		RATELIMIT.PEEK ann s => 1 100 99 .*`,

	"a rule with no window does not keep others from inheriting": `
		RATELIMIT.POLICY SET p PER user => OK
		RATELIMIT.RULE SET POLICY p WITH model big LIMIT 9/calendar~month => OK
		RATELIMIT.RULE SET POLICY p LIMIT 8/10s => OK
		RATELIMIT ann s COST 2 POLICY p => 1 8 6 .*
		RATELIMIT.RULE SET POLICY p LIMIT 30/1s => OK
		RATELIMIT ann s COST 3 POLICY p => 1 30 25 .*`,

	"an aged hit goes to the period of its moment": `
		@2027-03-10T00:00:10Z
		RATELIMIT.POLICY SET plan PER account => OK
		RATELIMIT.RULE SET POLICY plan LIMIT 50/calendar~day => OK
		RATELIMIT ann s COST 7 FORCE AGE 10000 => .*
		RATELIMIT ann s COST 20 FORCE AGE 10001 => .*
		RATELIMIT.PEEK ann s => 1 50 43 .*`,

	"a window takes an aged hit no earlier than its newest": `
		RATELIMIT ann s COST 50 FORCE AGE 10000 => .*
		RATELIMIT ann s COST 5 FORCE AGE 4000 => .*
		RATELIMIT.PEEK ann s => 1 100 95 0 6000 10000
		RATELIMIT ann s COST 5 FORCE AGE 9000 => .*
		+5999ms
		RATELIMIT.PEEK ann s => 1 100 90 0 1 10000`,

	"an aged hit with an id is safe to repeat, whatever its age": `
		RATELIMIT ann s COST 5 FORCE AGE 1000 ID x => .*
		+1s
		RATELIMIT ann s COST 5 FORCE AGE 2000 ID x => .*
		RATELIMIT ann s COST 5 ID x => .*
		RATELIMIT.PEEK ann s => 1 100 95 0 8000 10000`,
}

// numbered repeats a line, with 0, 1 and so on for its "#".
func numbered(n int, line string) (lines string) {
	for i := range n {
		lines += strings.ReplaceAll(line, "#", strconv.Itoa(i))
	}
	return lines
}

func TestCases(t *testing.T) {
	for _, s := range []*store{newStore(t, 1), newStore(t, 3)} {
		for name, text := range cases {
			t.Run(fmt.Sprint(name, " on ", len(s.nodes)), func(t *testing.T) { s.expect(t, text) })
		}
	}
}

func (s *store) expect(t *testing.T, text string) {
	start, lines := "2027-03-10T12:00:00Z", strings.Split(strings.TrimSpace(text), "\n")
	if given, ok := strings.CutPrefix(lines[0], "@"); ok {
		start, lines = given, lines[1:]
	}
	s.restart(must(time.Parse(time.RFC3339, start)).UnixMilli())
	for i, line := range lines {
		sent, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if wait, err := time.ParseDuration(sent); err == nil {
			s.pass(wait.Milliseconds())
		} else if got := s.send(i, sent); !regexp.MustCompile(`^\[?(` + want + `)\]?$`).MatchString(got) {
			t.Errorf("%s\n got %s\nwant %s", sent, got, want)
		}
	}
}
