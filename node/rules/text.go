package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	partMark   = "; "
	weightMark = partMark + "weight "
)

// String gives a form such as "rule group=premium service=search", on one line whatever the names hold.
func (k Key) String() string {
	switch {
	case k.Kind == Definition:
		return "policy " + cmp.Or(k.Policy, DefaultPolicy)
	case k.Kind == AccountProfile:
		return k.Kind.String() + field(attr.Account, k.User)
	case k.Kind.isDeclaration():
		return k.Kind.String() + " " + k.Name
	}
	conditions := field(attr.User, k.User) + field(attr.Group, k.Group) + field(attr.Address, FormatRange(k.Address)) +
		field(attr.Service, k.Service)
	if k.With != "" {
		conditions += " with " + FormatList(k.With)
	}
	return k.Kind.String() + field("policy", k.Policy) + cmp.Or(conditions, " default")
}

func (e Entry) String() string {
	if e.Kind.isDeclaration() {
		return e.Key.String()
	}
	return e.Key.String() + ": " + e.Value()
}

// Value is Text for people.
func (e Entry) Value() string {
	switch e.Kind {
	case Member:
		return Quote(e.MemberOf)
	case Definition:
		return "per " + e.Text()
	}
	return e.Text()
}

// Text gives all that an entry says beside its key and its end. Records store it. For example:
//
//	a rule        5/1s, 100/1h; weight 3
//	a member      premium
//	a profile     account=acme project=web
//	a definition  model; global; fair account; price input=0.15 with model=small-*; price input=3
func (e Entry) Text() string {
	switch {
	case e.Kind < ruleKinds && e.Weight != 0:
		return limit.FormatList(e.Limits) + weightMark + strconv.Itoa(e.Weight)
	case e.Kind < ruleKinds:
		return limit.FormatList(e.Limits)
	case e.Kind.isProfile():
		return FormatList(e.Profile)
	case e.Kind == Definition:
		return e.definitionText()
	case e.Kind == Member:
		return e.MemberOf
	}
	return ""
}

func (e Entry) definitionText() string {
	parts := []string{e.Per.String()}
	if e.Global {
		parts = append(parts, "global")
	}
	if e.Fair != "" {
		parts = append(parts, "fair "+e.Fair)
	}
	for _, row := range e.Prices {
		parts = append(parts, "price "+row.String())
	}
	return strings.Join(parts, partMark)
}

// SetText is the inverse of Text, for an entry that has only its key. Validate the entry afterwards.
func (e *Entry) SetText(text string) (err error) {
	switch {
	case e.Kind < ruleKinds:
		limits, weight, weighted := strings.Cut(text, weightMark)
		if e.Limits, err = limit.ParseList(limits); err == nil && weighted {
			e.Weight, err = ParseWeight(weight)
		}
	case e.Kind.isProfile():
		e.Profile, err = parseList(text)
	case e.Kind == Definition:
		err = e.setDefinition(strings.Split(text, partMark))
	case e.Kind == Member:
		e.MemberOf = text
	}
	return err
}

func (e *Entry) setDefinition(parts []string) (err error) {
	if e.Per, err = attr.ParsePer(parts[0]); err != nil {
		return err
	}
	for _, part := range parts[1:] {
		switch word, rest, _ := strings.Cut(part, " "); word {
		case "global":
			e.Global = true
		case "fair":
			e.Fair = rest
		case "price":
			row, err := ParsePriceRow(rest)
			if err != nil {
				return err
			}
			e.Prices = append(e.Prices, row)
		default:
			return fmt.Errorf("a policy cannot have %.40q", part)
		}
	}
	return nil
}

// separators are escaped in a list's values, so that text which holds lists can be split.
var separators = strings.NewReplacer(" ", `\x20`, ";", `\x3b`)

// FormatList gives attributes as "model=big-* plan=pro".
func FormatList(list attr.List) string {
	var fields []string
	for name, value := range list.All() {
		if Quote(value) != value || strings.Contains(value, ";") {
			value = separators.Replace(strconv.Quote(value))
		}
		fields = append(fields, name+"="+value)
	}
	return strings.Join(fields, " ")
}

func parseList(text string) (list attr.List, err error) {
	for field := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(field, "=")
		if strings.HasPrefix(value, `"`) {
			if value, err = strconv.Unquote(value); err != nil {
				return "", fmt.Errorf("the value of %.40q is not quoted rightly", name)
			}
		}
		if list, err = list.Add(name, value); err != nil {
			return "", err
		}
	}
	return list, nil
}

func field(label, name string) string {
	if name == "" {
		return ""
	}
	return " " + label + "=" + Quote(name)
}

// Quote returns a name as it is, or quoted if it holds a space or anything that does not print.
func Quote(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool {
		return r == ' ' || r == '"' || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	}) {
		return strconv.Quote(name)
	}
	return name
}
