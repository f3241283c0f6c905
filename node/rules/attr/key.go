package attr

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// A count's key has two names. Its User chooses the slot: it is the value of the first attribute of the Per, or the
// policy's name if there is none. Its Service says the rest, in one of three forms, which are stored:
//
//	kind     for                          Service
//	Counted  the default policy, no unit  service
//	Policy   a Brief Per, no unit         rank:1 policy [":" service]
//	Policy   any other                    fullForm:1 policy ":" per ":" unit ":" (length:uvarint value)...
//
// Five values may not fit. If they take over maxValuesBytes, each that is longer than maxWholeBytes becomes its start,
// a "~" and its SHA-256 in hex. A "~" in place of the last ":" says so, so that no caller can spell out another's key.
const (
	fullForm       = SharedRank + 1
	maxWholeBytes  = 128
	keptBytes      = maxWholeBytes - 2*sha256.Size
	maxValuesBytes = (MaxPer - 1) * (maxWholeBytes + 1)
)

// DefaultPolicy is what people call the policy whose name is empty.
const DefaultPolicy = "default"

// A Key names the record of one unit of a count. It borrows from the call, and from the buffer that it was built in.
type Key struct {
	Kind          ringbuf.Kind
	User, Service []byte
}

// In returns the key as a table takes it.
func (k Key) In(t *ringbuf.Table) ringbuf.Key { return t.Key(k.Kind, k.User, k.Service) }

// ShadowKind returns the kind of the same count under a rule on trial.
func ShadowKind(kind ringbuf.Kind) ringbuf.Kind {
	if kind == ringbuf.Policy {
		return ringbuf.PolicyShadow
	}
	return ringbuf.Shadow
}

// Reaches reports whether a call has a count. One that lacks an address which the Per needs has none.
func (p Per) Reaches(c *Call) bool { return !p.NeedsAddress() || c.From().IsValid() }

// Set makes k the key of the count that a call Reaches. The policy is empty for the default one, and the unit for
// the plain cost. All units of a count have the same User. What has to be made is appended to buffer.
func (k *Key) Set(buffer []byte, policy string, per Per, c *Call, unit string) (grown []byte) {
	if policy == "" && unit == "" {
		k.Kind, k.User, k.Service = ringbuf.Counted, c.User, c.Service
		return buffer
	}
	first, others := cutName(per.text)
	k.Kind = ringbuf.Policy
	k.User, buffer = c.get(first, buffer)
	start := len(buffer)
	if unit == "" && per.Brief() {
		if buffer = appendBrief(buffer, policy, per); per.has&hasService != 0 {
			buffer = append(buffer, c.Service...)
		}
	} else {
		buffer = appendValues(append(appendFull(buffer, policy, per), unit...), others, c)
	}
	k.Service = slices.Clip(buffer[start:])
	if first == "" {
		k.User = k.Service[1:][:len(policy):len(policy)]
	}
	return buffer
}

// cutName is strings.Cut at a comma, which is slower than a loop for names this short.
func cutName(names string) (first, rest string) {
	for i := range len(names) {
		if names[i] == ',' {
			return names[:i], names[i+1:]
		}
	}
	return names, ""
}

func appendBrief(out []byte, policy string, per Per) []byte {
	out = append(append(out, byte(per.Rank())), policy...)
	if per.has&hasService != 0 {
		out = append(out, ':')
	}
	return out
}

func appendFull(out []byte, policy string, per Per) []byte {
	out = append(append(append(out, fullForm), policy...), ':')
	return append(append(out, per.text...), ':')
}

func appendValues(out []byte, names string, c *Call) []byte {
	var room [2 * len("ip:ffff:ffff:ffff:ffff::/64")]byte
	var values [MaxPer - 1][]byte
	made, n, size := room[:0], 0, 0
	for ; names != ""; n++ {
		var name string
		name, names = cutName(names)
		values[n], made = c.get(name, made)
		size += len(values[n])
	}
	shorten, mark := size > maxValuesBytes, byte(':')
	if shorten {
		mark = '~'
	}
	out = append(out, mark)
	for _, value := range values[:n] {
		if shorten && len(value) > maxWholeBytes {
			sum := sha256.Sum256(value)
			out = append(binary.AppendUvarint(out, maxWholeBytes+1), value[:keptBytes]...)
			out = hex.AppendEncode(append(out, '~'), sum[:])
		} else {
			out = append(binary.AppendUvarint(out, uint64(len(value))), value...)
		}
	}
	return out
}

// Share adds all the keys of a policy to those that regions share.
func Share(scope *ringbuf.Scope, policy string, per Per) {
	scope.Policies = append(scope.Policies, string(appendFull(nil, policy, per)))
	if policy == "" {
		scope.Counted = true
	} else if per.Brief() {
		scope.Policies = append(scope.Policies, string(appendBrief(nil, policy, per)))
	}
	slices.Sort(scope.Policies)
}

// A Whose says whose count a key is. Its slices are the key's.
type Whose struct {
	Policy    []byte // empty for the default one
	Per       Per
	Unit      []byte         // empty for the plain cost
	Values    [MaxPer][]byte // in the order of Per
	Shortened bool           // the longest values are not whole, so they no longer lead to this key
}

// WhoseKey is the inverse of Key.Set, for the key of a count or a shadow count.
func WhoseKey(key *ringbuf.Key) (w Whose) {
	if key.Kind == ringbuf.Counted || key.Kind == ringbuf.Shadow || len(key.Service) == 0 {
		w.Per, w.Values[0], w.Values[1] = DefaultPer, key.User, key.Service
		return w
	}
	policy, rest, more := bytes.Cut(key.Service[1:], []byte(":"))
	w.Policy = policy
	if form := int(key.Service[0]); form >= fullForm {
		w.readFull(rest)
	} else if w.Per = BriefPer(form, more); form != SharedRank {
		w.Values[1] = rest
	}
	if w.Per != (Per{}) {
		w.Values[0] = key.User
	}
	return w
}

func (w *Whose) readFull(rest []byte) {
	per, rest, _ := bytes.Cut(rest, []byte(":"))
	end := bytes.IndexAny(rest, ":~")
	if end < 0 || bytes.Count(per, []byte(",")) >= MaxPer {
		return // a backup can hold any bytes
	}
	w.Per, w.Unit, w.Shortened, rest = perOf(string(per)), rest[:end], rest[end] == '~', rest[end+1:]
	for i := 1; i < MaxPer; i++ {
		w.Values[i], rest = cutSized(rest)
	}
}

// PolicyName is what people call the policy.
func (w Whose) PolicyName() string {
	if len(w.Policy) == 0 {
		return DefaultPolicy
	}
	return string(w.Policy)
}

// Get returns the value of an attribute, or nil if the count is not per that.
func (w Whose) Get(name string) []byte {
	i := 0
	for listed := range strings.SplitSeq(w.Per.text, ",") {
		if listed == name {
			return w.Values[i]
		}
		i++
	}
	return nil
}

// Subject returns the value of the Per's First attribute.
func (w Whose) Subject() []byte { return w.Get(w.Per.First()) }

// Service returns the service, if the count is per service.
func (w Whose) Service() []byte { return w.Get(Service) }

// Call returns what the key says of the calls that reach it. For a range of addresses it has the first.
func (w Whose) Call() (c Call) {
	for i, name := range w.Per.Names() {
		if name != Address && name != Subnet {
			c.Put([]byte(name), w.Values[i])
		} else if name == Address || !c.Address.IsValid() {
			c.Address = firstCounted(w.Values[i])
		}
	}
	return c
}
