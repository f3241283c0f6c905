package manage

import (
	"bytes"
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
	with
	weight
	account
	cost
	per
	fair
	price
	global
	dryRun
	force

	anySubject = user | group | address
	anyKind    = shadow | temporary | override
)

var (
	withKeyword = command.Keyword{Name: "with", Value: "<name> <value>", Option: with}
	keyKeywords = command.Keywords{
		{Name: "policy", Value: "<name>", Option: policy, Excludes: policy},
		{Name: "user", Value: "<user>", Option: user, Excludes: anySubject},
		{Name: "group", Value: "<group>", Option: group, Excludes: anySubject},
		{Name: "address", Value: "<range>", Option: address, Excludes: anySubject},
		{Name: "service", Value: "<service>", Option: service, Excludes: service},
		withKeyword,
		{Name: "shadow", Option: shadow, Excludes: anyKind},
	}
	setKeywords = slices.Concat(keyKeywords, command.Keywords{
		{Name: "limit", Value: "<limit>", Option: limited, Excludes: unlimited},
		{Name: "unlimited", Option: unlimited, Excludes: limited | unlimited},
		{Name: "weight", Value: "<n>", Option: weight, Excludes: weight},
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
	with  [][2]string // which must wait for the other conditions, as they may name the same attribute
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
	for _, condition := range o.with {
		if err := o.rule.Match(condition[0], condition[1]); err != nil {
			return nil, refusal(err)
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
	case with:
		var value []byte
		value, err = o.Another()
		o.with = append(o.with, [2]string{string(o.Value), string(value)})
	case weight:
		o.rule.Weight, err = rules.ParseWeight(string(o.Value))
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
		l, err := o.limit()
		if err != nil {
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

// limit also takes what only a rule can say, such as "from billing_day".
func (o *ruleOptions) limit() (l limit.Limit, err error) {
	if bytes.ContainsRune(o.Value, '/') {
		l, err = limit.Parse(string(o.Value))
		return l, refusal(err)
	}
	err = o.Limit(nil, &l)
	return l, err
}

func startsWithDigit(word []byte) bool { return len(word) > 0 && '0' <= word[0] && word[0] <= '9' }
