package limits

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	optionLimit command.Option = 1 << iota
	optionCost
	optionWith
	optionGroup
	optionAccount
	optionAddress
	optionPolicy
	optionForce
	optionAge
	optionUnless
	optionAnd
	optionID
	optionHold
	optionOnce
	optionDelay
	optionDetail
	optionVerbose

	// callOptions belong to the call, and the others to the pair that they follow.
	callOptions = optionID | optionHold | optionOnce | optionDelay | optionDetail | optionVerbose
)

func once(name, value string, option command.Option) command.Keyword {
	return command.Keyword{Name: name, Value: value, Option: option, Excludes: option}
}

var (
	costKeyword   = command.Keyword{Name: "cost", Value: "<n>", Option: optionCost}
	idKeyword     = once("id", "<id>", optionID)
	whoseKeywords = command.Keywords{
		once("account", "<name>", optionAccount),
		{Name: "with", Value: "<attribute> <value>", Option: optionWith},
		once("group", "<name>", optionGroup),
		once("address", "<ip>", optionAddress),
		once("policy", "<name>", optionPolicy),
	}
	pairKeywords = slices.Concat(command.Keywords{{Name: "limit", Value: "<n> <window>", Option: optionLimit}, costKeyword, idKeyword},
		whoseKeywords, command.Keywords{
			once("hold", "<duration>", optionHold),
			once("once", "", optionOnce),
			once("delay", "<duration>", optionDelay),
			once("detail", "", optionDetail),
			once("verbose", "", optionVerbose),
			once("force", "", optionForce),
			once("age", "<ms>", optionAge),
			once("unless", "LISTED", optionUnless),
			{Name: "and", Option: optionAnd},
		})
	keywordsOf = [...]command.Keywords{
		decide.Take: pairKeywords, decide.Peek: pairKeywords, decide.Refund: pairKeywords,
		decide.Settle: {idKeyword, costKeyword}, decide.Reset: whoseKeywords,
	}
)

var errMissingPair = errors.New("ERR AND needs a user and a service")

// A parser reads the words of a call into a request.
type parser struct {
	command.Options
	known command.KnownLimits
}

// read starts at the first user.
func (o *parser) read(r *decide.Request) error {
	for {
		if len(o.Args) < 2 {
			return errMissingPair
		}
		p, err := r.AddPair(o.Args[0], o.Args[1])
		o.Args, o.Seen = o.Args[2:], o.Seen&callOptions
		for err == nil && o.More() && o.Seen&optionAnd == 0 {
			err = o.readOption(r, p)
		}
		if err != nil || o.Seen&optionAnd == 0 {
			return err
		}
	}
}

func (o *parser) readOption(r *decide.Request, p *decide.Pair) error {
	option, err := o.Next(keywordsOf[r.Verb])
	switch option {
	case optionLimit:
		return o.readLimit(p)
	case optionCost:
		return o.readCost(p)
	case optionWith:
		return o.Attribute(&p.Call)
	case optionGroup:
		p.Group, err = o.nameInPlaceOf(p.Group, attr.Group)
	case optionAccount:
		p.Account, err = o.nameInPlaceOf(p.Account, attr.Account)
	case optionAddress:
		return o.readAddress(p)
	case optionPolicy:
		p.Policy, err = o.Name()
	case optionForce:
		p.Force = true
	case optionAge:
		p.AgeMs, err = parseAge(o.Value)
	case optionUnless:
		if p.UnlessListed = true; !command.Is(o.Value, "listed") {
			return fmt.Errorf("ERR UNLESS %s must be UNLESS LISTED", command.Quote(o.Value))
		}
	case optionID:
		r.ID = o.Value[:len(o.Value):len(o.Value)]
		if r.ID == nil {
			r.ID = []byte{}
		}
	case optionHold:
		r.HoldMs, err = parseWait("HOLD", o.Value)
	case optionOnce:
		r.Once = true
	case optionDelay:
		if !slices.Contains([]string{"0", "0s", "0ms"}, string(o.Value)) {
			r.DelayMs, err = parseWait("DELAY", o.Value)
		}
	case optionDetail, optionVerbose:
		r.Detail = true
	}
	return err
}

func errTwice(attribute string) error {
	return fmt.Errorf("ERR the attribute %s is given twice", attribute)
}

func (o *parser) nameInPlaceOf(old []byte, attribute string) ([]byte, error) {
	if len(old) > 0 {
		return nil, errTwice(attribute)
	}
	return o.Name()
}

func (o *parser) readAddress(p *decide.Pair) (err error) {
	if p.Address.IsValid() {
		return errTwice(attr.Address)
	}
	p.Address, err = attr.ParseAddress(o.Value)
	return command.BadValue("ADDRESS", o.Value, err)
}

func (o *parser) readLimit(p *decide.Pair) error {
	l, err := p.AddLimit()
	if err != nil {
		return err
	}
	return o.Limit(o.known, l)
}

// readCost reads a number, or a unit and a number.
func (o *parser) readCost(p *decide.Pair) error {
	var unit []byte
	if len(o.Value) > 0 && o.Value[0] > '9' && o.More() {
		unit = o.Value
		o.Value, _ = o.Another()
	}
	n, err := o.Count()
	if err != nil {
		return err
	}
	return p.SetCost(unit, n)
}

func parseAge(text []byte) (int64, error) {
	ms, err := strconv.ParseUint(string(text), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("ERR AGE %s must be a whole number of milliseconds", command.Quote(text))
	}
	return int64(ms), nil
}

func parseWait(what string, text []byte) (uint32, error) {
	ms, err := limit.ParseWindow(text)
	if err != nil || ms > decide.MaxWaitMs {
		return 0, fmt.Errorf("ERR %s %s must be from 1ms to 1d, as in 500ms, 10s or 1h", what, command.Quote(text))
	}
	return ms, nil
}
