package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A call is the body of a check or a peek. Its fields are the options of RATELIMIT.
type call struct {
	verb decide.Verb
	pair
	And     []pair  `json:"and"`
	ID      *string `json:"id"`
	HoldMs  uint32  `json:"hold_ms"`
	Once    bool    `json:"once"`
	DelayMs uint32  `json:"delay_ms"`
}

// A settlement is the body of a settle.
type settlement struct {
	charge
	ID *string `json:"id"`
}

type charge struct {
	User    string `json:"user"`
	Service string `json:"service"`
	Cost    costs  `json:"cost"`
}

type pair struct {
	charge
	Limits       []string          `json:"limits"`
	With         map[string]string `json:"with"`
	Group        *string           `json:"group"`
	Account      *string           `json:"account"`
	Address      *string           `json:"address"`
	Policy       *string           `json:"policy"`
	Force        bool              `json:"force"`
	AgeMs        int64             `json:"age_ms"`
	UnlessListed bool              `json:"unless_listed"`
}

// costs are by unit. A number alone is the plain cost. A null, as JavaScript writes NaN, is a cost that was left out and not 0.
type costs map[string]uint32

const plainCost = "cost"

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (c *costs) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() == '{' {
		var units map[string]*uint32
		err := json.UnmarshalDecode(in, &units)
		*c = make(costs, len(units))
		for name, cost := range units {
			if cost != nil {
				(*c)[name] = *cost
			}
		}
		return err
	}
	var plain *uint32
	err := json.UnmarshalDecode(in, &plain)
	if plain != nil {
		*c = costs{plainCost: *plain}
	}
	return err
}

var strictly = json.RejectUnknownMembers(true)

// parse words its errors by the field, and not by Go's types.
func parse[T call | settlement](body []byte, into *T) error {
	err := json.Unmarshal(body, into, strictly)
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return fmt.Errorf("ERR the body is not JSON: %w", err)
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("ERR unknown field %s; see /v1/openapi.json", command.Quote([]byte(wrong.JSONPointer)))
	case wrong.JSONPointer == "":
		return errors.New("ERR the body must be a JSON object")
	}
	return fmt.Errorf("ERR the field %s has the wrong type or is out of range; see /v1/openapi.json",
		command.Quote([]byte(wrong.JSONPointer)))
}

// bytesOf is nil only for a field that was not given.
func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// sortedKeys makes a repeat of a call the same call.
func sortedKeys[V string | uint32](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

func (c *call) fill(r *decide.Request) error {
	r.Verb, r.Detail = c.verb, true
	r.ID, r.HoldMs, r.Once, r.DelayMs = bytesOf(c.ID), c.HoldMs, c.Once, c.DelayMs
	err := c.addTo(r)
	for i := 0; i < len(c.And) && err == nil; i++ {
		err = c.And[i].addTo(r)
	}
	return err
}

func (s *settlement) fill(r *decide.Request) error {
	r.Verb, r.ID = decide.Settle, bytesOf(s.ID)
	_, err := s.newPair(r)
	return err
}

func (c *charge) newPair(r *decide.Request) (*decide.Pair, error) {
	p, err := r.AddPair([]byte(c.User), []byte(c.Service))
	if err != nil {
		return nil, err
	}
	for _, name := range sortedKeys(c.Cost) {
		unit := []byte(name)
		if name == plainCost {
			unit = nil
		}
		if int64(c.Cost[name]) > limit.MaxCount {
			return nil, fmt.Errorf("ERR a cost can be at most %d", limit.MaxCount)
		}
		if err := p.SetCost(unit, c.Cost[name]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (given *pair) addTo(r *decide.Request) error {
	p, err := given.newPair(r)
	if err != nil {
		return err
	}
	p.Policy, p.Force, p.AgeMs, p.UnlessListed = bytesOf(given.Policy), given.Force, given.AgeMs, given.UnlessListed
	if p.Policy != nil && !command.IsName(p.Policy) {
		return command.CheckName("policy", p.Policy)
	}
	for _, text := range given.Limits {
		l, err := p.AddLimit()
		if err != nil {
			return err
		}
		if *l, err = limit.ParseGiven(text); err != nil {
			return fmt.Errorf("ERR %w", err)
		}
	}
	if err := given.setAttributes(&p.Call); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	return nil
}

func (given *pair) setAttributes(to *attr.Call) (err error) {
	set := func(name string, value *string) {
		if value != nil && err == nil {
			err = to.Set([]byte(name), []byte(*value))
		}
	}
	set(attr.Group, given.Group)
	set(attr.Account, given.Account)
	set(attr.Address, given.Address)
	for _, name := range sortedKeys(given.With) {
		set(name, new(given.With[name]))
	}
	return err
}
