package routes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// byUnit reads a field that is one value for the plain cost, or else has a value for each unit.
func byUnit(set func(d *draft, unit, text string) error) reader {
	return func(d *draft, name string, value yamlfile.Node) (err error) {
		given := map[string]yamlfile.Node{client.PlainCost: value}
		if value.IsMapping() {
			if given, err = value.Fields(name); err != nil {
				return err
			}
		}
		for _, unit := range slices.Sorted(maps.Keys(given)) {
			read := one(func(d *draft, text string) error {
				if err := d.noteUnit(unit); err != nil {
					return err
				}
				return set(d, unit, text)
			})
			if err := read(d, name, given[unit]); err != nil {
				return err
			}
		}
		return nil
	}
}

func (d *draft) noteUnit(unit string) error {
	if unit == client.PlainCost || slices.Contains(d.units, unit) {
		return nil
	}
	if err := limit.CheckUnitName(unit); err != nil {
		return fmt.Errorf("the unit %.40q %w", unit, err)
	}
	if d.units = append(d.units, unit); len(d.units) > limit.MaxAmounts {
		return fmt.Errorf("a route has at most %d units", limit.MaxAmounts)
	}
	return nil
}

func (d *draft) setCost(unit, text string) error {
	cost, err := limit.ParseCount(text)
	switch {
	case err != nil:
		return fmt.Errorf("cost %w", err)
	case unit == client.PlainCost:
		d.Cost = int64(cost)
	case d.defaults.Envoy:
		return errors.New("a cost in a unit cannot work with --envoy-listen, as Envoy knows only one cost")
	default:
		d.Options = append(d.Options, client.CostOf(unit, int64(cost)))
	}
	return nil
}

func (d *draft) setCostHeader(unit, name string) error {
	if !headerForm.MatchString(name) {
		return fmt.Errorf("cost_header %.40q must be the name of a header, such as X-Cost", name)
	}
	for _, other := range d.CostHeaders {
		if strings.EqualFold(other, name) {
			return fmt.Errorf("cost_header has %s for two units", name)
		}
	}
	if unit == client.PlainCost {
		d.CostHeader = name
	} else {
		d.UnitHeaders[unit] = name
	}
	return d.needResponse("cost_header")
}
