package limits

import (
	"bytes"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// KeyOf returns the key of a call's count under a policy. The call must have an address if the policy needs one.
func KeyOf(table *ringbuf.Table, policy *rules.Policy, q *rules.Query) ringbuf.Key {
	key := table.Key(ringbuf.Counted, q.User, q.Service)
	if policy.Name != "" {
		p := plan{table: table}
		p.setPolicyKey(&key, policy, q)
	}
	return key
}

// A Whose says whose count a key is. Its slices are the key's.
type Whose struct {
	Policy           []byte // empty for the default one
	Per              rules.Per
	Subject, Service []byte // empty if the count is not per that
}

// WhoseKey is the inverse of KeyOf, for a key of a count or a shadow count.
func WhoseKey(key *ringbuf.Key) Whose {
	if key.Kind == ringbuf.Counted || key.Kind == ringbuf.Shadow {
		return Whose{Per: rules.DefaultPer, Subject: key.User, Service: key.Service}
	}
	w := Whose{Per: rules.Per{Subject: rules.Subject(key.Service[0])}}
	w.Policy, w.Service, w.Per.Service = bytes.Cut(key.Service[1:], []byte(":"))
	if w.Per.Subject != rules.Everyone {
		w.Subject = key.User
	}
	return w
}

// PolicyName is what people call the policy.
func (w Whose) PolicyName() string {
	if len(w.Policy) == 0 {
		return rules.DefaultPolicy
	}
	return string(w.Policy)
}
