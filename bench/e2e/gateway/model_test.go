package gateway

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"sigs.k8s.io/yaml"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var modelFiles = flag.Int("domains", 25, "random descriptor files to compare with the model")

// These are the file format of envoyproxy/ratelimit.
type (
	spec struct {
		Key         string     `json:"key"`
		Value       string     `json:"value,omitempty"`
		Limit       *specLimit `json:"rate_limit,omitempty"`
		Descriptors []spec     `json:"descriptors,omitempty"`
		Shadow      bool       `json:"shadow_mode,omitempty"`
		Quota       bool       `json:"quota_mode,omitempty"`
		Shared      bool       `json:"share_threshold,omitempty"`
	}
	specLimit struct {
		Unit      string     `json:"unit,omitempty"`
		Count     uint64     `json:"requests_per_unit"`
		Unlimited bool       `json:"unlimited,omitempty"`
		Name      string     `json:"name,omitempty"`
		Replaces  []specName `json:"replaces,omitempty"`
	}
	specName struct {
		Name string `json:"name"`
	}
)

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomSpecs(random *rand.Rand, depth int) (specs []spec) {
	for range random.IntN(9 - 3*depth) {
		s := spec{Key: pick(random, "a", "b"), Value: pick(random, "", "", "x", "xy", "x*", "*y", "x*y*")}
		if slices.ContainsFunc(specs, func(other spec) bool { return other.Key == s.Key && other.Value == s.Value }) {
			continue
		}
		s.Shared = strings.Contains(s.Value, "*") && random.IntN(2) == 0
		if random.IntN(5) > 0 {
			s.Shadow, s.Quota = random.IntN(8) == 0, random.IntN(8) == 0
			s.Limit = &specLimit{
				Unit: pick(random, "hour", "day", "week", "year"), Count: random.Uint64N(12), Name: pick(random, "", "", "one", "two"),
			}
			if other := pick(random, "", "", "", "", "one", "two"); other != "" && other != s.Limit.Name {
				s.Limit.Replaces = []specName{{other}}
			}
			if random.IntN(8) == 0 {
				s.Limit.Unit, s.Limit.Unlimited = "", true
			}
		}
		if depth < 2 {
			s.Descriptors = randomSpecs(random, depth+1)
		}
		specs = append(specs, s)
	}
	return specs
}

func randomRequest(random *rand.Rand, domain string) *rls.RateLimitRequest {
	request := &rls.RateLimitRequest{Domain: domain, HitsAddend: pick[uint32](random, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2)}
	for range pick(random, 1, 1, 2, 2, 3, 4, 12) {
		var text string
		for range pick(random, 1, 1, 1, 2, 2, 3) {
			text += " " + pick(random, "a", "b") + "=" + pick(random, "x", "xy", "xzy", "y", "z")
		}
		d := descriptor(text)
		if random.IntN(12) == 0 {
			d.HitsAddend = wrapperspb.UInt64(1 + random.Uint64N(3))
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}

// A model is envoyproxy/ratelimit within one window, by its README.
type model struct {
	specs  []spec
	counts map[string]uint64
	// countDenied is that service's default. Without it, a denied request keeps nothing but a reported cost.
	countDenied bool
}

// find returns the descriptor with the rule for some entries, and the name of their count.
func find(specs []spec, entries []*common.RateLimitDescriptor_Entry) (rule *spec, name string) {
	e := entries[0]
	wildcard := func(s spec) bool {
		return strings.Contains(s.Value, "*") && regexp.MustCompile("^"+strings.ReplaceAll(s.Value, "*", ".*")+"$").MatchString(e.Value)
	}
	for _, fits := range []func(spec) bool{func(s spec) bool { return s.Value == e.Value }, wildcard, func(s spec) bool { return s.Value == "" }} {
		i := slices.IndexFunc(specs, func(s spec) bool { return s.Key == e.Key && fits(s) })
		if i < 0 {
			continue
		}
		rule, name = &specs[i], e.Key+"="+e.Value
		if rule.Shared {
			name = e.Key + "=" + rule.Value
		}
		if len(entries) > 1 {
			deeper, rest := find(rule.Descriptors, entries[1:])
			return deeper, name + " " + rest
		}
		if rule.Limit != nil {
			return rule, name
		}
		break
	}
	return nil, ""
}

// A hit is what one request asks of one count.
type hit struct {
	rule     *spec
	cost     uint64
	reported bool
}

func (m *model) hits(request *rls.RateLimitRequest) map[string]hit {
	hits, replaced := map[string]hit{}, map[string]bool{}
	for _, d := range request.Descriptors {
		rule, name := find(m.specs, d.Entries)
		if rule == nil {
			continue
		}
		for _, other := range rule.Limit.Replaces {
			replaced[other.Name] = true
		}
		cost := max(1, uint64(request.HitsAddend))
		if d.HitsAddend != nil {
			cost = d.HitsAddend.Value
		}
		hits[name] = hit{rule, hits[name].cost + cost, hits[name].reported || cost > 1}
	}
	for name, h := range hits {
		if h.rule.Limit.Unlimited || replaced[h.rule.Limit.Name] {
			delete(hits, name)
		}
	}
	return hits
}

func (m *model) admits(request *rls.RateLimitRequest) bool {
	hits := m.hits(request)
	over := func(name string) bool { return m.counts[name]+hits[name].cost > hits[name].rule.Limit.Count }
	admitted, quotas, spent := true, 0, 0
	for name, h := range hits {
		denies := over(name) && !h.rule.Shadow
		if h.rule.Quota {
			quotas++
		}
		if denies && h.rule.Quota {
			spent++
		} else if denies {
			admitted = false
		}
	}
	admitted = admitted && (quotas == 0 || spent < quotas)
	for name, h := range hits {
		if m.countDenied || h.reported || admitted && !over(name) {
			m.counts[name] += h.cost
		}
	}
	return admitted
}

func TestRandomDomainsAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	for _, countDenied := range []bool{false, true} {
		t.Run(fmt.Sprint("countDenied=", countDenied), func(t *testing.T) {
			t.Parallel()
			random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
			models := make([]model, *modelFiles)
			for i := range models {
				models[i] = model{specs: randomSpecs(random, 0), counts: map[string]uint64{}, countDenied: countDenied}
				text, err := yaml.Marshal(map[string]any{"domain": fmt.Sprint("d", i), "descriptors": models[i].specs})
				harness.Check(t, err)
				harness.Check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), text, 0o600))
			}
			e := startEnvoyService(t, "127.0.0.1", "--envoy-config", dir, fmt.Sprint("--envoy-count-denied=", countDenied))
			outcomes := map[bool]int{}
			for i, m := range models {
				for range 60 {
					request := randomRequest(random, fmt.Sprint("d", i))
					response, err := e.service.ShouldRateLimit(t.Context(), request)
					harness.Check(t, err)
					want := m.admits(request)
					outcomes[want]++
					if (response.OverallCode == rls.RateLimitResponse_OK) != want || len(response.Statuses) != len(request.Descriptors) {
						file, _ := json.Marshal(m.specs)
						t.Fatalf("want admitted %v\nrequest %v\nreply %v\ncounts %v\nfile %s", want, request, response, m.counts, file)
					}
				}
			}
			t.Logf("%d admitted and %d denied", outcomes[true], outcomes[false])
			equal(t, "both outcomes are common", min(outcomes[true], outcomes[false]) > 10*len(models), true)
		})
	}
}
