package laws

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A holder has the counts of one subject in one policy.
type holder struct {
	policy                *policy
	entries               []entry
	lockouts              []*lockedOut
	lastReset, lastRefund int      // the indexes of those events, or -1
	windows               []window // that rules have given it

	givenBack, repeated bool // which say what law a wrong count breaks
}

type window struct {
	limit limit.Limit
	to    pair
}

// subject names whom a policy counts for a pair.
func subject(per string, p pair) (name string) {
	for field := range strings.SplitSeq(per, ",") {
		switch field {
		case "user":
			name += p.user
		case "account":
			name += cmp.Or(p.stored.account, p.account, p.user)
		case "project":
			name += cmp.Or(p.stored.project, p.project)
		case "model":
			name += p.model
		case "address":
			name += p.address
		case "subnet":
			address, _ := netip.ParseAddr(p.address)
			name += netip.PrefixFrom(address, 24).Masked().String()
		case "service":
			name += p.service
		}
		name += " "
	}
	return name
}

// entriesOf returns the entries of a limit's count, and then the hits that it may have inherited.
func (h *holder) entriesOf(l limit.Limit) (entries []entry) {
	has := func(e entry) bool {
		return slices.ContainsFunc(entries, func(old entry) bool { return old.event == e.event && old.back == e.back })
	}
	for _, e := range h.entries {
		if sameCount(e.limit, l) {
			if has(e) {
				e.amount = bounds{} // a call counts once, however many rows it had; they still tell of rates and calendars
			}
			entries = append(entries, e)
		}
	}
	for _, e := range h.entries {
		if !e.isHeir(l) || has(e) || e.back && e.limit.Max == callersCount && h.policy.whole == nil {
			continue
		}
		// A window knows an inherited hit only by its time, so what is given back may come off one of its own.
		if e.back && slices.ContainsFunc(entries, func(own entry) bool { return !own.inherited && own.atMs == e.atMs }) {
			entries = append(entries, entry{limit: l, amount: bounds{e.amount[least], 0}, atMs: e.atMs, back: true, event: e.event})
		}
		e.amount[least], e.inherited = 0, true
		entries = append(entries, e)
	}
	return entries
}

func (h *holder) level(l limit.Limit, nowMs int64) bounds {
	entries := h.entriesOf(l)
	return bounds{level(entries, l, nowMs, least), level(entries, l, nowMs, most)}
}

// give notes that a rule gave a call a window. That may inherit from those which rules gave calls like it.
func (h *holder) give(l limit.Limit, to pair, nowMs int64) {
	for _, old := range h.windows {
		if !sameUnit(old.limit, l) || h.policy.tellsApart(old.to, to, nowMs) {
			continue
		}
		for i, e := range h.entries {
			if (sameCount(e.limit, old.limit) || e.isHeir(old.limit)) && e.event.verb != refund && !e.isHeir(l) {
				h.entries[i].heirs = append(slices.Clip(e.heirs), l)
			}
		}
	}
	if given := (window{l, to}); !slices.Contains(h.windows, given) {
		h.windows = append(h.windows, given)
	}
}

// A policy is what the commands have said of one.
type policy struct {
	name, per string
	priced    bool
	// A fair policy's shares are counted as by a policy of their own.
	shares, whole *policy
	untilMs       map[ruleName]int64 // when each rule and override ends
	hasWindow     map[ruleName]bool
	calendar      []limit.Limit // the calendar limits that its rules have had
	holders       map[string]*holder
}

func newPolicy(r rule) *policy {
	p := &policy{
		name: r.policy, per: r.per, priced: r.priced,
		untilMs: map[ruleName]int64{}, hasWindow: map[ruleName]bool{}, holders: map[string]*holder{},
	}
	for _, text := range r.limits {
		p.noteCalendar(text)
	}
	if r.fair != "" {
		p.shares = new(*p)
		p.shares.per, p.shares.whole, p.shares.holders = r.per+","+r.fair, p, map[string]*holder{}
	}
	return p
}

func (p *policy) reset(e *event) {
	p.holderOf(e.pairs[0]).reset(e)
	if p.shares == nil {
		return
	}
	for name, h := range p.shares.holders {
		if strings.HasPrefix(name, subject(p.per, e.pairs[0])) {
			h.reset(e)
		}
	}
}

func (p *policy) holderOf(pair pair) *holder {
	name := subject(p.per, pair)
	if p.holders[name] == nil {
		p.holders[name] = &holder{policy: p, lastReset: -1, lastRefund: -1}
	}
	return p.holders[name]
}

func (p *policy) has(nowMs int64, matches func(ruleName) bool) bool {
	for name, untilMs := range p.untilMs {
		if nowMs < untilMs && !name.shadow && matches(name) {
			return true
		}
	}
	return false
}

// tellsApart reports whether some rule with a window covers one of a holder's calls and not another. In a fair
// policy, all rules are for the whole count.
func (p *policy) tellsApart(a, b pair, nowMs int64) bool {
	isPerName := strings.Contains(p.per, "user") || strings.Contains(p.per, "account")
	covers := func(r ruleName, call pair) bool {
		switch field, name, _ := strings.Cut(r.scope, " "); field {
		case "SERVICE":
			return call.service == name
		case "USER":
			return isPerName || call.user == name
		case "GROUP":
			return isPerName || call.group == name // a user who changes groups keeps their hits
		case "WITH":
			model, isOfModel := strings.CutPrefix(strings.TrimSuffix(name, "*"), "model ")
			return !isOfModel || strings.HasPrefix(call.model, model)
		case "ADDRESS":
			address, _ := netip.ParseAddr(call.address)
			return netip.MustParsePrefix(name).Contains(address)
		}
		return true
	}
	separates := func(r ruleName) bool { return p.hasWindow[r] && covers(r, a) != covers(r, b) }
	return p.shares == nil && p.whole == nil && p.has(nowMs, separates)
}
