// Package domains reads the files of envoyproxy/ratelimit, and finds a descriptor's rule as that service does.
//
// A domain is a tree with one level for each entry of a descriptor. At each level an exact key and value wins, then
// the first wildcard that fits, then the key alone; a choice is never taken back. Only a rule at the descriptor's
// last entry applies.
package domains

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/costs"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const maxUserBytes = 512

// A Set holds domains by name. Only its histories of costs change once it is read.
type Set map[string]*Node

// A Node is a domain, or a descriptor in its file.
type Node struct {
	children  map[string]*Node // by "key" or "key_value"
	wildcards []*Node          // those with a "*", in the file's order

	value         string
	pattern       []string // "key_value" split at each "*"
	rule          *Rule
	shared        bool // share_threshold
	valueToMetric bool
	overrideCosts costs.History // of a domain's descriptors that bring their own limit
}

// A Rule is a descriptor's rate_limit.
type Rule struct {
	Limit     *rls.RateLimitResponse_RateLimit // nil if unlimited
	Name      string
	Replaces  []string
	Shadow    bool
	QuotaMode bool
	Metadata  *structpb.Struct
	Costs     *costs.History

	detailedMetric bool
}

// A Match is what a descriptor's entries lead to.
type Match struct {
	Rule  *Rule  // nil if there is none
	User  string // the store's name for the count
	Label string // for metrics, with values only where the file has them or asks for them
}

type entry = common.RateLimitDescriptor_Entry

// Match finds the rule for a descriptor in the domain n.
func (n *Node) Match(entries []*entry) Match {
	var room [8]*Node
	path := room[:0]
	for _, e := range entries {
		if n = n.child(e); n == nil {
			return Match{}
		}
		path = append(path, n)
	}
	if n.rule == nil {
		return Match{}
	}
	return Match{Rule: n.rule, User: user(entries, path), Label: label(entries, path)}
}

// Override is the Match of a descriptor that brings its own limit.
func (n *Node) Override(entries []*entry, own *common.RateLimitDescriptor_RateLimitOverride) Match {
	unit := rls.RateLimitResponse_RateLimit_Unit(own.GetUnit())
	limit := &rls.RateLimitResponse_RateLimit{RequestsPerUnit: own.GetRequestsPerUnit(), Unit: unit}
	return Match{Rule: &Rule{Limit: limit, Costs: &n.overrideCosts}, User: user(entries, nil), Label: "(override)"}
}

func (n *Node) child(e *entry) *Node {
	joined := e.GetKey() + "_" + e.GetValue()
	if exact := n.children[joined]; exact != nil {
		return exact
	}
	for _, wild := range n.wildcards {
		if fits(wild.pattern, joined) {
			return wild
		}
	}
	return n.children[e.GetKey()]
}

// fits reports whether text is the parts, in order, with anything between them.
func fits(parts []string, text string) bool {
	text, starts := strings.CutPrefix(text, parts[0])
	text, found := strings.CutSuffix(text, parts[len(parts)-1])
	for _, part := range parts[1 : len(parts)-1] {
		if found {
			_, text, found = strings.Cut(text, part)
		}
	}
	return starts && found
}

var escaper = strings.NewReplacer("%", "%25", ",", "%2C", "=", "%3D")

// user is "envoy:key=value,key=value". A name that is too long for the store ends in a hash of the whole.
func user(entries []*entry, path []*Node) string {
	name := append(make([]byte, 0, 128), httplimit.DescriptorPrefix...)
	for i, e := range entries {
		value := e.GetValue()
		if path != nil && path[i].shared {
			value = path[i].value
		}
		if i > 0 {
			name = append(name, ',')
		}
		name = append(append(name, escaper.Replace(e.GetKey())...), '=')
		name = append(name, escaper.Replace(value)...)
	}
	if len(name) <= maxUserBytes {
		return string(name)
	}
	sum := sha256.Sum256(name)
	tail := "%%" + hex.EncodeToString(sum[:16])
	return strings.ToValidUTF8(string(name[:maxUserBytes-len(tail)]), "") + tail
}

// label is "key_value.key", as in that service's statistics.
func label(entries []*entry, path []*Node) string {
	detailed, text := path[len(path)-1].rule.detailedMetric, make([]byte, 0, 128)
	for i, e := range entries {
		value := path[i].value
		if (detailed || path[i].valueToMetric) && !path[i].shared {
			value = e.GetValue()
		}
		if i > 0 {
			text = append(text, '.')
		}
		text = append(text, e.GetKey()...)
		if value != "" {
			text = append(append(text, '_'), value...)
		}
	}
	return string(text)
}
