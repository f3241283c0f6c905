package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// optionArgs gives the number of arguments that follow each keyword of SET and DEL.
var optionArgs = map[string]int{
	"USER": 1, "GROUP": 1, "SERVICE": 1, "LIMIT": 2, "UNLIMITED": 0, "SHADOW": 0, "FOR": 1, "OVERRIDE": 0,
}

// options is what SET or DEL says.
type options struct {
	rules.Entry
	unlimited bool
	forMs     uint32
}

// parseOptions reads keywords in any order. Besides those that name a rule, it takes only the allowed ones.
func parseOptions(args []string, allowed ...string) (o options, err error) {
	allowed = append(allowed, "USER", "GROUP", "SERVICE", "SHADOW")
	for len(args) > 0 {
		keyword := strings.ToUpper(args[0])
		if !slices.Contains(allowed, keyword) {
			return o, fmt.Errorf("%w: unexpected %.40q", errUsage, args[0])
		}
		end := 1 + optionArgs[keyword]
		if keyword == "LIMIT" && len(args) > 1 && strings.Contains(args[1], "/") {
			end-- // LIMIT 5/1m, as LIST and files write it
		}
		if len(args) < end {
			return o, fmt.Errorf("%w: %s is cut short", errUsage, keyword)
		}
		if err := o.take(keyword, args[1:end]); err != nil {
			return o, err
		}
		if args = args[end:]; keyword != "LIMIT" {
			allowed = slices.DeleteFunc(allowed, func(k string) bool { return k == keyword })
		} else if len(args) > 0 && strings.IndexAny(args[0], "0123456789") == 0 {
			args = append([]string{keyword}, args...) // LIMIT 5 1m 20 1h
		}
		if len(o.Limits) > 2*limit.MaxWindows {
			return o, fmt.Errorf("a rule has at most %d windows", limit.MaxWindows)
		}
	}
	o.Limits = limit.Normalize(o.Limits)
	return o, o.Validate()
}

func (o *options) take(keyword string, values []string) (err error) {
	if len(values) > 0 && values[0] == "" {
		return fmt.Errorf("%s is empty", keyword)
	}
	switch keyword {
	case "USER":
		o.User = values[0]
	case "GROUP":
		o.Group = values[0]
	case "SERVICE":
		o.Service = values[0]
	case "UNLIMITED":
		o.unlimited = true
	case "LIMIT":
		l, err := limit.Parse(strings.Join(values, "/"))
		o.Limits = append(o.Limits, l)
		return err
	case "SHADOW":
		return o.setKind(rules.Shadow)
	case "FOR":
		if o.forMs, err = limit.ParseWindow([]byte(values[0])); err != nil {
			return fmt.Errorf("FOR %w", err)
		}
		return o.setKind(rules.Override)
	case "OVERRIDE":
		return o.setKind(rules.Override)
	}
	return nil
}

func (o *options) setKind(k rules.Kind) error {
	if o.Kind != rules.Enforced {
		return errors.New("a rule is a shadow or an override, not both")
	}
	o.Kind = k
	return nil
}
