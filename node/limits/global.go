package limits

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// appendPolicyPrefix appends what the keys of a policy have in their Service, before any service.
func appendPolicyPrefix(text []byte, policy *rules.Policy) []byte {
	text = append(append(text, byte(policy.Per.Subject)), policy.Name...)
	if policy.Per.Service {
		text = append(text, ':')
	}
	return text
}

// GlobalScope names the keys of the global policies.
func GlobalScope(set *rules.Set) (scope ringbuf.Scope) {
	scope.Counts = map[string]uint64{}
	for _, policy := range set.Policies() {
		if policy.Global {
			scope.Counts[policy.String()] = policy.Sums
		}
		switch {
		case !policy.Global:
		case policy.Name == "":
			scope.Counted = true
		default:
			scope.Policies = append(scope.Policies, string(appendPolicyPrefix(nil, policy)))
		}
	}
	slices.Sort(scope.Policies)
	return scope
}
