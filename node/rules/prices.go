package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A PriceRow prices the units of the calls that it matches.
type PriceRow struct {
	With   attr.List     // as in a rule; the last row has none
	Prices []limit.Price // in the order of their units' names
}

// Add reads the price of a unit, whose name may be in any letter case.
func (r *PriceRow) Add(unit, price string) error {
	unit = strings.ToLower(unit)
	if err := checkUnit(unit); err != nil {
		return err
	}
	nanos, err := limit.ParsePrice(price)
	if err != nil {
		return fmt.Errorf("the price of %s %w", unit, err)
	}
	at, repeated := slices.BinarySearch(r.units(), unit)
	if repeated {
		return fmt.Errorf("%s has two prices in one row", unit)
	}
	r.Prices = slices.Insert(r.Prices, at, limit.Price{Unit: limit.UnitOf(unit), Nanos: nanos})
	return nil
}

func (r PriceRow) units() (names []string) {
	for _, price := range r.Prices {
		names = append(names, price.Unit.String())
	}
	return names
}

// String gives a form such as "input=0.15 output=0.6 with model=small-*".
func (r PriceRow) String() string {
	var fields []string
	for _, price := range r.Prices {
		fields = append(fields, price.Unit.String()+"="+limit.FormatPrice(price.Nanos))
	}
	if r.With != "" {
		fields = append(fields, "with", FormatList(r.With))
	}
	return strings.Join(fields, " ")
}

// ParsePriceRow is the inverse of String.
func ParsePriceRow(text string) (row PriceRow, err error) {
	prices, with, _ := strings.Cut(text, " with ")
	for field := range strings.FieldsSeq(prices) {
		unit, price, _ := strings.Cut(field, "=")
		if err := row.Add(unit, price); err != nil {
			return row, err
		}
	}
	row.With, err = parseList(with)
	return row, err
}

func checkPrices(rows []PriceRow) error {
	for i, row := range rows {
		last := i == len(rows)-1
		switch {
		case len(row.Prices) == 0 || len(row.Prices) > limit.MaxAmounts:
			return fmt.Errorf("a row of prices has 1 to %d units", limit.MaxAmounts)
		case !slices.Equal(row.units(), rows[0].units()):
			return fmt.Errorf("every row of prices must price the same units; row %d has %v, and the first %v",
				i+1, row.units(), rows[0].units())
		case last && row.With != "":
			return errors.New("the last row of prices must have no with, so that no call is free")
		case !last && row.With == "":
			return fmt.Errorf("row %d of prices matches every call, so it must be the last", i+1)
		case row.With.Get(attr.Address) != "":
			return errors.New("a price cannot depend on the address")
		}
		if err := row.With.Check(); err != nil {
			return err
		}
	}
	return nil
}

// priceRow returns the first row that matches a call, of a policy that has prices.
func (p *Policy) priceRow(q *Query) *PriceRow {
	last := len(p.prices) - 1
	for i := range p.prices[:last] {
		if p.meets(q, p.prices[i].With) {
			return &p.prices[i]
		}
	}
	return &p.prices[last]
}

func (p *Policy) meets(q *Query, conditions attr.List) bool {
	for name, want := range conditions.All() {
		if !accepts(want, p.Value(q, name)) {
			return false
		}
	}
	return true
}
