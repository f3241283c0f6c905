//go:build unix

package postgres

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// randomLimit is right about one time in ten, and often at a bound.
func randomLimit(rng *rand.Rand) string {
	pick := func(choices string) string {
		all := strings.Split(choices, "|")
		return all[rng.IntN(len(all))]
	}
	text := pick("0|1|7|007|100|100000|100001|999999999|4000000000|4000000001|1000000000000000|1000000000000001")
	text += pick("||||||k|M|G|K|m| k")
	text += pick("|||| calls|Call| tokens| Tokens|tokens| total| burst| two words")
	return text + randomSpan(rng, pick) + pick("||||| soft| SOFT| soft soft")
}

func randomSpan(rng *rand.Rand, pick func(string) string) string {
	const windows = "s|10s|1m|min|2 Minutes|1H|hr|3 days|w|4w3d|4w3d1ms|31d|32d|99h|1m30s|30s1m|1M|1MS|msec|500ms|60|2678401|0s|1 h 2m|month|"
	switch rng.IntN(9) {
	case 8:
		return pick(" total| TOTAL|total| total in UTC|/calendar total| total/1m")
	case 0:
		return pick(" concurrent|CONCURRENT| concurrent lockout 1h|")
	case 1, 2, 3:
		text := pick("/calendar |/ Calendar  ") + pick("day|week|month|month|MONTH|year|fortnight")
		return text + pick("|||| from 1| from 31| FROM 07| from 32| from 0| from Billing_day| from total| from 1x| burst 2| from") +
			pick("||| in utc| in Europe/Berlin| IN America/Argentina/Salta| in Etc/GMT+3| in Mars/Olympus| in Local| in +02| in UTC in UTC")
	}
	return pick("/|/| / ") + pick(windows) + pick("||||| burst 1| BURST 1000000000| burst 1000000001| burst 0| burst x| burst 2k| burst 2G| burst 2K| in UTC") +
		pick("|||| lockout "+pick(windows))
}

func TestConstraintAgreesWithTheGrammar(t *testing.T) {
	s, _ := openImpatient(t, pgtest.Start(t))
	const eight = "1/1s, 1/2s, 1/3s, 1/4s, 1/5s, 1/6s, 1 calls/6s, 1 concurrent"
	if _, err := s.pool.Exec(t.Context(), `INSERT INTO ringlimit_names VALUES ('unit', 'tokens'), ('unit', 'k')`); err != nil {
		t.Fatal(err)
	}
	texts := []string{"unlimited", " Unlimited ", "", "1/s,", "1/ssoft", "1 cost/1s", "1 total/1s", "1/calendar month from in", "1 k total soft",
		"10,000/s", eight, eight + ", 2/1000ms",
		eight + ", 1/7s", eight + ", 1/1s soft", eight + ", 1 k/1s", "1/1s, 1/0s"}
	rng := rand.New(rand.NewPCG(1, 0))
	for range 1500 {
		texts = append(texts, randomLimit(rng))
	}
	good := 0
	for _, text := range texts {
		_, want := limit.ParseList(text)
		_, got := s.pool.Exec(t.Context(), `INSERT INTO ringlimit_rules (limits) VALUES ($1)
			ON CONFLICT (user_id, group_name, service, shadow) DO NOTHING`, text)
		if (got == nil) != (want == nil) || got != nil && !isViolation(got) {
			t.Errorf("%q: the table says %v, and the parser %v", text, got, want)
		}
		if want == nil {
			good++
		}
	}
	if good < len(texts)/20 {
		t.Errorf("only %d of %d were valid", good, len(texts))
	}
}
