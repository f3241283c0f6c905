package manage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	policy command.Option = 1 << iota
	user
	group
	address
	service
	limited
	unlimited
	shadow
	temporary
	override
	per
	global
	dryRun
	force

	anySubject = user | group | address
	anyKind    = shadow | temporary | override
)

var (
	keyKeywords = command.Keywords{
		{Name: "policy", Value: "<name>", Option: policy, Excludes: policy},
		{Name: "user", Value: "<user>", Option: user, Excludes: anySubject},
		{Name: "group", Value: "<group>", Option: group, Excludes: anySubject},
		{Name: "address", Value: "<range>", Option: address, Excludes: anySubject},
		{Name: "service", Value: "<service>", Option: service, Excludes: service},
		{Name: "shadow", Option: shadow, Excludes: anyKind},
	}
	setKeywords = slices.Concat(keyKeywords, command.Keywords{
		{Name: "limit", Value: "<limit>", Option: limited, Excludes: unlimited},
		{Name: "unlimited", Option: unlimited, Excludes: limited | unlimited},
		{Name: "for", Value: "<duration>", Option: temporary, Excludes: anyKind},
	})
	deleteKeywords = slices.Concat(keyKeywords, command.Keywords{{Name: "override", Option: override, Excludes: anyKind}})
)

var (
	errNoLimits      = errors.New("ERR give either LIMIT or UNLIMITED")
	errTooManyLimits = fmt.Errorf("ERR a rule has at most %d limits", limit.MaxLimits)
)

// ruleOptions is what SET or DEL says.
type ruleOptions struct {
	command.Options
	rule  rules.Entry
	forMs uint32
}

func parseRule(args [][]byte, keywords command.Keywords) (*ruleOptions, error) {
	o := &ruleOptions{Options: command.Options{Args: args[2:]}}
	for o.More() {
		option, err := o.Next(keywords)
		if err == nil {
			err = o.take(option)
		}
		if err != nil {
			return nil, err
		}
	}
	o.rule.Limits = limit.Normalize(o.rule.Limits)
	return o, refusal(o.rule.Validate())
}

func (o *ruleOptions) take(option command.Option) (err error) {
	switch option {
	case policy:
		o.rule.Policy, err = rules.ParsePolicyName(string(o.Value))
		err = refusal(err)
	case user:
		o.rule.User, err = o.name()
	case group:
		o.rule.Group, err = o.name()
	case service:
		o.rule.Service, err = o.name()
	case address:
		o.rule.Address, err = rules.ParseRange(string(o.Value))
		err = refusal(err)
	case limited:
		err = o.takeLimits()
	case shadow:
		o.rule.Kind = rules.Shadow
	case override:
		o.rule.Kind = rules.Override
	case temporary:
		o.rule.Kind = rules.Override
		o.forMs, err = o.DurationMs()
	}
	return err
}

func (o *ruleOptions) name() (string, error) {
	name, err := o.Name()
	return string(name), err
}

// takeLimits reads all that follow one LIMIT, as in LIMIT 5 1m 20 1h.
func (o *ruleOptions) takeLimits() error {
	for len(o.rule.Limits) < 2*limit.MaxLimits {
		var l limit.Limit
		if err := o.Limit(nil, &l); err != nil {
			return err
		}
		o.rule.Limits = append(o.rule.Limits, l)
		if !o.More() || !startsWithDigit(o.Args[0]) {
			return nil
		}
		o.Value, o.Args = o.Args[0], o.Args[1:]
	}
	return errTooManyLimits
}

func startsWithDigit(word []byte) bool { return len(word) > 0 && '0' <= word[0] && word[0] <= '9' }
