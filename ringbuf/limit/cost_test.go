package limit

import (
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestUnitsTotalsAndSoftLimitsReadBack(t *testing.T) {
	for text, want := range map[string]string{
		"200k INPUT/1m": "200000 input/1m", "5M total": "5000000 total", "2G output Total soft": "2000000000 output total soft",
		"5 calls total": "5 calls total", "1k/1s burst 2k": "1000/1s burst 2000", "5 concurrent soft": "5 concurrent soft",
		"500M/calendar month from Billing_Day in Asia/Tokyo soft": "500000000/calendar month from billing_day in Asia/Tokyo soft",
		"9 b/1m, 9/1m soft, 7/1m, 9 a/1m, 8/1m soft":              "7/1m, 8/1m soft, 9 a/1m, 9 b/1m",
	} {
		if limits, err := ParseList(text); err != nil || FormatList(limits) != want {
			t.Errorf("%s: %v, %v", text, limits, err)
		}
	}
	for _, text := range []string{
		"5K/1m", "5m/1m", "1.5M/1m", "5kinput/1m", "5 total/1m", "5 soft/1m", "5 input", "5 input concurrent", "5/calendar total",
		"5/1m burst 5 soft", "5/1m lockout 1h soft", "5/calendar day from day", "5 in-put/1m", "5G/1m", "9999999G total", "total", "5total",
	} {
		if l, err := Parse(text); err == nil {
			t.Errorf("%s was read as %v", text, l)
		}
	}
	if l, err := ParseGiven("5/calendar month from day"); err == nil {
		t.Errorf("a caller gave %v", l)
	}
}

func TestAPricedCostIsTheExactSumRoundedUp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var prices []Price
		var costs Costs
		sum := new(big.Rat)
		for _, name := range []string{"a", "b", "c"} {
			text, n := FormatPrice(rng.Int64N(1<<rng.IntN(44))), rng.Uint32N(1<<rng.IntN(32))
			nanos, err := ParsePrice(text)
			if err != nil {
				t.Fatal(text, err)
			}
			prices, costs.Named = append(prices, Price{UnitOf(name), nanos}), append(costs.Named, Amount{[]byte(name), n})
			exact, _ := new(big.Rat).SetString(text)
			sum.Add(sum, exact.Mul(exact, big.NewRat(int64(n), 1)))
		}
		var p Pair
		p.SetCost(&costs, prices, nil)
		if over := new(big.Rat).Sub(big.NewRat(p.Cost, 1), sum); over.Sign() < 0 || over.Cmp(big.NewRat(1, 1)) >= 0 {
			t.Fatalf("%v at %v cost %d, not %v", costs.Named, prices, p.Cost, sum.FloatString(9))
		}
	}
}
