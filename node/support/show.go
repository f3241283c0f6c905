package support

import (
	"bytes"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
)

const (
	// maxCalls bounds the calls that a look-up shows, and the services whose limits it finds.
	maxCalls = 200
	// anyService stands for one that no rule names.
	anyService = "\x00"
)

// A lookup is one Show.
type lookup struct {
	*Desk
	set    *rules.Set
	asked  rules.Query // as it was given
	query  rules.Query // with the profiles
	isBare bool        // the only call is one that was spelled out with only its names
	counts []Count
	report Report
}

// Show returns a user's last denied calls and any call that the query spells out, with what PEEK says of each now.
// It also lists the user's counts on record.
func (d *Desk) Show(q rules.Query) (Report, error) {
	if err := command.CheckName("user", q.User); err != nil {
		return Report{}, err
	}
	l := lookup{Desk: d, set: d.Rules(), asked: q}
	l.query = withProfiles(l.set, &q)
	l.report = Report{User: tally.Name(q.User), Group: tally.Name(l.set.Default().Explain(l.query).Group), Calls: []Call{}}
	for _, step := range []func() error{l.addCalls, l.addKnownLimits, l.readRecords} {
		if err := step(); err != nil {
			return Report{}, err
		}
	}
	l.report.finish(l.counts, len(q.Service) > 0)
	return l.report, nil
}

// wants reports whether a service was asked for. The empty one is that of a count for all services.
func (l *lookup) wants(service []byte) bool {
	return len(l.asked.Service) == 0 || len(service) == 0 || bytes.Equal(service, l.asked.Service)
}

func (l *lookup) addCalls() error {
	denials := l.lastDenials()
	l.report.MoreCalls = max(len(denials)-maxCalls, 0)
	for _, last := range denials[:min(len(denials), maxCalls)] {
		if err := l.addDenied(last); err != nil {
			return err
		}
	}
	q := &l.asked
	bare := len(q.Account)+len(q.Group)+len(q.With) == 0 && !q.Address.IsValid()
	if len(q.Service) == 0 || bare && len(denials) > 0 {
		return nil
	}
	spelled := l.spell(string(q.Service))
	if len(denials) > 0 && slices.Equal(wordsOf(spelled), l.report.Calls[0].Words) {
		return nil
	}
	l.isBare = bare
	return l.addCall(Call{Service: tally.Name(q.Service), Bare: bare}, spelled)
}

// addKnownLimits gives counts the limits that no missing attribute could change, without a verdict.
func (l *lookup) addKnownLimits() error {
	if len(l.asked.Service) > 0 {
		return nil
	}
	met := map[keyName]bool{} // by a call that is shown, which knows better
	for i := range l.counts {
		met[nameOf(&l.counts[i].key)] = true
	}
	services, err := l.services()
	for i := 0; err == nil && i < min(len(services), maxCalls); i++ {
		var counts []Count
		_, counts, err = l.peek(l.spell(services[i]))
		q := l.query
		if services[i] != anyService {
			q.Service = []byte(services[i])
		}
		for _, c := range counts {
			if p := l.set.Policy(c.Policy); !met[nameOf(&c.key)] && (c.Source == FromOverride || p != nil && !p.Lacks(&q)) {
				c.Blocked, c.RetryMs = false, 0
				l.counts = append(l.counts, c)
			}
		}
	}
	return err
}
