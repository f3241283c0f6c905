package chaos

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestLedgerOfAModelAPI(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile("../../../node/rules/rulefile/testdata/model-api.yaml")
	harness.Check(t, err)
	b := newBusinessWith(t, string(rules), byTokens{}, 3)
	nodes := b.regions[0].Nodes
	b.weatherWith([]caller{b.plainClient(hasty, nodes...).do, b.plainClient(patient, nodes...).do}, crash, freeze, split, restart, replace)
	if len(b.denials) == 0 {
		t.Error("the provider's limit denied nothing")
	}
}

// byTokens prices a job's input and output. Each service of the jobs stands for a model, and the scarce one's prompts
// are so long that its fair shares deny some. One account has a monthly bill, and the others a total.
type byTokens struct{}

const mostOutput = 1000

func (byTokens) names(j *job) (user, account string) {
	switch {
	case j.user == "user1":
		return "key-1", "acme"
	case j.account == "account1":
		return j.user, "acme"
	}
	return j.user, j.account
}

func (byTokens) model(j *job) (name string, inputHundredths, outputHundredths int64) {
	if j.service < "service5" {
		return "small-" + j.service, 15, 60
	}
	return "big-" + j.service, 300, 1500
}

func (byTokens) input(j *job) int64 {
	if j.service == scarceService {
		return 50_000 + j.estimate%1000
	}
	return j.estimate % 1000
}

func (t byTokens) price(j *job, output int64) int64 {
	_, ofInput, ofOutput := t.model(j)
	return (t.input(j)*ofInput + output*ofOutput + 99) / 100
}

func (t byTokens) reservation(j *job) []any {
	user, account := t.names(j)
	if user == "key-1" {
		account = "overruled" // by its profile
	}
	model, _, _ := t.model(j)
	return []any{user, "chat", "ACCOUNT", account, "WITH", "model", model, "COST", "input", t.input(j), "COST", "output", mostOutput}
}

func (t byTokens) settlement(j *job) []any {
	user, _ := t.names(j)
	if j.owes() == 0 {
		return []any{user, "chat", "COST", 0}
	}
	return []any{user, "chat", "COST", "output", j.cost % (2 * mostOutput)}
}

func (t byTokens) books(jobs []*job) books {
	b := books{}
	for _, j := range jobs {
		e := entry{job: j}
		if j.owes() > 0 {
			e.owed = t.price(j, j.cost%(2*mostOutput))
		}
		if j.doubt != "" {
			e.extra = t.price(j, mostOutput)
		}
		_, account := t.names(j)
		c := count{inCosts, "budget", account, ""}
		b[c] = append(b[c], e)
	}
	return b
}

func (byTokens) report(_ *business, n *harness.Node) (map[count]int64, error) {
	out, err := n.Operate("usage", "--json", "--policy", "budget")
	reported := map[count]int64{}
	for line := range strings.Lines(out.Stdout) {
		var row struct { // a total has no dates
			Subject string
			Used    int64
		}
		err = errors.Join(err, json.Unmarshal([]byte(line), &row))
		reported[count{inCosts, "budget", row.Subject, ""}] += row.Used
	}
	return reported, err
}
