package laws

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A history is the commands that a store was sent, and its replies.
type history []*event

type event struct {
	step
	index int
	atMs  int64 // on the wall clock
	reply reply
	// A denied call that was obeyed is looked at just before its wait ends, and made again when it does.
	early, again *event
}

func (h *history) add(s *store, step step) *event {
	if step.profile != nil {
		s.profiles[step.pairs[0].user] = *step.profile
	}
	step.pairs = slices.Clone(step.pairs)
	for i, p := range step.pairs {
		step.pairs[i].stored = s.profiles[p.user]
	}
	e := &event{step: step, index: len(*h), atMs: s.wallMs, reply: parseReply(s.send(step.node, step.String()))}
	*h = append(*h, e)
	return e
}

// String gives the history in the form of cases_test.go.
func (h history) String() string {
	lines := []string{"@" + time.UnixMilli(h[0].atMs).UTC().Format(time.RFC3339Nano)}
	for i, e := range h {
		if i > 0 && e.atMs > h[i-1].atMs {
			lines = append(lines, fmt.Sprint("+", ms(e.atMs-h[i-1].atMs)))
		}
		lines = append(lines, fmt.Sprint(e.step, " => ", e.reply.text))
	}
	return strings.Join(lines, "\n")
}

// A reply's other fields are set if it is a decision.
type reply struct {
	text              string
	decision, allowed bool
	summary           string // limit, remaining, retry and reset
	retryMs           int64
	rows              []row
}

// A row is one of VERBOSE.
type row struct {
	policy, per                 string
	pair                        int
	limit                       limit.Limit
	allowed                     bool
	unseen                      bool // the reply has no such row, but the count may have been charged
	remaining, retryMs, resetMs int64
}

var (
	decisionPattern = regexp.MustCompile(`^\[([01]) (-?\d+ -?\d+ (-?\d+) -?\d+) \d+ \[(.*)\]\]$`)
	rowPattern      = regexp.MustCompile(`^(\S+) (.+) ([01]) (\d+) (-?\d+) (-?\d+) (\d) (\S+)$`)
	errorPattern    = regexp.MustCompile(`^[A-Z]{3,} `)
)

func parseReply(text string) reply {
	fields := decisionPattern.FindStringSubmatch(text)
	if fields == nil {
		return reply{text: text}
	}
	r := reply{text: text, decision: true, allowed: fields[1] == "1", summary: fields[2], retryMs: number(fields[3])}
	if rows := strings.Trim(fields[4], "[]"); rows != "" {
		for text := range strings.SplitSeq(rows, "] [") {
			r.rows = append(r.rows, parseRow(text))
		}
	}
	return r
}

func parseRow(text string) row {
	fields := rowPattern.FindStringSubmatch(text)
	return row{
		policy: fields[1], limit: must(limit.Parse(fields[2])), allowed: fields[3] == "1", remaining: number(fields[4]),
		retryMs: number(fields[5]), resetMs: number(fields[6]), pair: int(number(fields[7])), per: fields[8],
	}
}

func number(text string) int64 { return must(strconv.ParseInt(text, 10, 64)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r reply) denied() bool    { return r.decision && !r.allowed }
func (r reply) failed() bool    { return errorPattern.MatchString(r.text) }
func (r reply) refusesID() bool { return r.failed() && strings.Contains(r.text, "ID belongs") }

// mayStartLockout reports whether a denial lasts long enough for a lockout that begins with it.
func (r row) mayStartLockout() bool {
	return !r.allowed && r.limit.LockoutMs > 0 && r.resetMs >= int64(r.limit.LockoutMs)
}
