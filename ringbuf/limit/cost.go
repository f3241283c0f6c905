package limit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// MaxAmounts bounds the named costs of a pair.
	MaxAmounts = 8
	// MaxCost is where a priced cost stops, at 140 million dollars in millionths.
	MaxCost = 1 << 47

	nanosPerOne = 1_000_000_000
)

// An Amount is a named cost.
type Amount struct {
	Name []byte // of its unit, in lower case
	N    uint32
}

// Costs are what a pair of a call says that it costs.
type Costs struct {
	Plain uint32
	Calls uint32 // how many the pair stands for; 0 is 1
	Named []Amount
}

// A Price is what one of a unit adds to the plain cost, in billionths.
type Price struct {
	Unit  Unit
	Nanos int64
}

var priceText = regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,9})0*)?$`)

// ParsePrice reads a decimal such as 0.15 exactly. The error reads on from the price's name.
func ParsePrice(text string) (nanos int64, err error) {
	found := priceText.FindStringSubmatch(text)
	if found == nil {
		return 0, errors.New("must be a number such as 0.15, with up to 9 digits on each side of the point")
	}
	return strconv.ParseInt(found[1]+found[2]+strings.Repeat("0", 9-len(found[2])), 10, 64)
}

// FormatPrice is the inverse of ParsePrice.
func FormatPrice(nanos int64) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%09d", nanos/nanosPerOne, nanos%nanosPerOne), "0"), ".")
}

// A formula is how a count's cost follows from a call's named costs, kept so that a settlement can work it out again.
// A count of the plain cost has none. It is 1 and the call's plain cost if the policy has prices, or else 0; and then
// for each unit its name, its price, and 1 more than what the call gave, or 0 if it gave nothing.
type formula []byte

// SetCost gives the pair, whose limits are of one unit, its share of a call's costs. prices are the policy's, or none.
// It appends what it must keep to buffer, and returns that.
func (p *Pair) SetCost(costs *Costs, prices []Price, buffer []byte) []byte {
	p.Cost, p.Calls, p.formula, p.gated = int64(costs.Plain), costs.Calls, nil, false
	start := len(buffer)
	switch {
	case len(p.Limits) > 0 && p.Limits[0].Unit != Unit{}:
		name := p.Limits[0].Unit.String()
		amount := costs.amountOf(name)
		buffer, p.Cost = appendTerm(append(buffer, 0), name, nanosPerOne, amount), max(amount, 0)
	case len(prices) > 0:
		buffer = wire.Append(buffer, 1, uint64(costs.Plain))
		for _, price := range prices {
			buffer = appendTerm(buffer, price.Unit.String(), price.Nanos, costs.amountOf(price.Unit.String()))
		}
		p.Cost = formula(buffer[start:]).cost(Unchanged)
	default:
		return buffer
	}
	p.formula, p.gated = buffer[start:len(buffer):len(buffer)], costs.Plain > 0 || len(costs.Named) > 0
	return buffer
}

// amountOf is -1 for a unit that the call does not name.
func (c *Costs) amountOf(unit string) int64 {
	for i := range c.Named {
		if string(c.Named[i].Name) == unit {
			return int64(c.Named[i].N)
		}
	}
	return -1
}

func appendTerm(dst []byte, unit string, nanos, amount int64) []byte {
	return wire.Append(wire.AppendBytes(dst, unit), uint64(nanos), uint64(amount+1))
}

// TakeCost gives the pair another's cost.
func (p *Pair) TakeCost(other *Pair) {
	p.Cost, p.formula, p.gated = other.Cost, other.formula, other.gated
}

// cost is the sum of the units times their prices, rounded up, once a settlement has changed them.
// Where none of the units is given, a policy with prices is charged the plain cost.
func (f formula) cost(final Final) int64 {
	fields, plain := wire.NewReader(f), int64(0)
	if fields.Bool() {
		if plain = fields.UpTo(MaxCount); final.Cost >= 0 {
			plain = final.Cost
		}
	}
	var high, low uint64
	for fields.More() {
		name, nanos, amount := fields.Bytes(), fields.Uint()%(1<<60), fields.UpTo(MaxCount+1)-1
		if settled := final.amountOf(name); settled >= 0 || final.Cost == 0 {
			amount = settled
		}
		if amount >= 0 {
			more, moreLow := bits.Mul64(nanos, uint64(amount))
			sum, carry := bits.Add64(low, moreLow, 0)
			high, low, plain = high+more+carry, sum, 0
		}
	}
	if high >= nanosPerOne {
		return MaxCost
	}
	whole, rest := bits.Div64(high, low, nanosPerOne)
	return plain + int64(min(whole, MaxCost-1)+min(rest, 1))
}

// A Final is what a settlement makes the costs of each pair. A Cost or Calls of -1 stays as it was, and so does a unit
// that it does not name. But a Cost of 0 takes back all that is not given.
type Final struct {
	Cost, Calls int64
	Named       []byte // from AppendAmount
}

// Unchanged only ends a call.
var Unchanged = Final{Cost: -1, Calls: -1}

// AppendAmount adds a named cost to those of a Final.
func AppendAmount(named []byte, a Amount) []byte {
	return wire.Append(wire.AppendBytes(named, a.Name), uint64(a.N))
}

// amountOf is -1 for a unit that the settlement does not name.
func (f Final) amountOf(unit []byte) int64 {
	for fields := wire.NewReader(f.Named); fields.More(); {
		if name, n := fields.Bytes(), fields.UpTo(MaxCount); bytes.Equal(name, unit) {
			return n
		}
	}
	return -1
}

func (f Final) compare(o Final) int {
	return cmp.Or(cmp.Compare(f.Cost, o.Cost), cmp.Compare(f.Calls, o.Calls), bytes.Compare(f.Named, o.Named))
}

func (f Final) append(dst []byte) []byte {
	return wire.AppendBytes(wire.Append(dst, uint64(f.Cost+1), uint64(f.Calls+1)), f.Named)
}

// readFinal borrows from the fields.
func readFinal(fields *wire.Reader) Final {
	return Final{fields.UpTo(MaxCount+1) - 1, fields.UpTo(MaxCount+1) - 1, fields.Bytes()}
}
