package attr

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func callOf(words ...string) (c Call, err error) {
	for pair := range slices.Chunk(words, 2) {
		err = cmp.Or(err, c.Set([]byte(pair[0]), []byte(pair[1])))
	}
	return c, err
}

func mustPer(t *testing.T, text string) Per {
	t.Helper()
	per, err := ParsePer(text)
	if err != nil {
		t.Fatal(err)
	}
	return per
}

func TestSet(t *testing.T) {
	var most []string
	for i := range MaxWith {
		most = append(most, fmt.Sprint("a", i), "v")
	}
	for _, c := range []struct {
		words []string
		want  string
	}{
		{append(slices.Clone(most), "ACCOUNT", "a", "address", "::1"), ""},
		{append(slices.Clone(most), "b", "v"), "at most 16"},
		{[]string{"Model", "a", "moDel", "a"}, "model is given twice"},
		{[]string{"address", "::1", "address", "::1"}, "address is given twice"},
		{[]string{"address", "nowhere"}, "address must be an IP address"},
		{[]string{"subnet", "x"}, "worked out from the address"},
		{[]string{"a", strings.Repeat("v", MaxValueBytes+1)}, "more than 512 bytes"},
		{[]string{strings.Repeat("a", MaxNameBytes+1), "v"}, "cannot name"},
		{[]string{"", "v"}, "cannot name"}, {[]string{"1a", "v"}, "cannot name"}, {[]string{"_a", "v"}, "cannot name"},
		{[]string{"a-b", "v"}, "cannot name"}, {[]string{"a\xe1", "v"}, "cannot name"}, {[]string{"a[", "v"}, "cannot name"},
	} {
		if _, err := callOf(c.words...); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q gave %v; want %q", c.words, err, c.want)
		}
	}
}

func TestACloneOutlivesTheWords(t *testing.T) {
	var c Call
	words := bytes.Fields([]byte("user u MODEL m plan p address 10.0.0.1"))
	for pair := range slices.Chunk(words, 2) {
		_ = c.Set(pair[0], pair[1])
	}
	clone := c.Clone()
	for _, word := range words {
		clear(word)
	}
	if got := fmt.Sprintf("%s", maps.Collect(clone.All())); got != "map[address:10.0.0.1 model:m plan:p user:u]" {
		t.Error(got)
	}
}

func TestPer(t *testing.T) {
	for text, want := range map[string]string{
		"NONE": "none 4", "Service, account": "account, service 1", "model,service,subnet,user": "model, subnet, user, service 0",
		"model": "model 4", "a,b,c,d,e,address": "a, b, c, d, e, address 2",
		"a,b,c,d,e,f,g": "at most 6", "a,A": "each attribute once", "": "cannot name", "a,none": "cannot have",
	} {
		per, err := ParsePer(text)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && fmt.Sprint(per, per.Rank()) != want {
			t.Errorf("%q gave %v, %v; want %s", text, per, err, want)
		}
	}
}

// Folders and backups hold these.
func TestKeysAreStable(t *testing.T) {
	c, _ := callOf("user", "u", "service", "s", "account", "a", "address", "2001:db8::1", "model", "m")
	for _, row := range [][4]string{
		{"", "user,service", "", "0 u s"},
		{"p", "user,service", "", "3 u \x00p:s"},
		{"p", "account", "", "3 a \x01p"},
		{"p", "address,service", "", "3 ip:2001:db8::/64 \x02p:s"},
		{"p", "subnet", "", "3 ip:2001:db8::/56 \x03p"},
		{"p", "service", "", "3 s \x04p:s"},
		{"p", "none", "", "3 p \x04p"},
		{"", "user,service", "input", "3 u \x05:user,service:input:\x01s"},
		{"p", "none", "input", "3 p \x05p::input:"},
		{"p", "service,account,project,model", "", "3 a \x05p:account,project,model,service::\x00\x01m\x01s"},
	} {
		key := keyOf(nil, row[0], mustPer(t, row[1]), &c, row[2])
		if got := fmt.Sprintf("%d %s %s", key.Kind, key.User, key.Service); got != row[3] {
			t.Errorf("%q gave %q", row, got)
		}
	}
}

func TestKeysFitAreDistinctAndAreReadBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	long := strings.Repeat("v", MaxValueBytes-1)
	shortened := fmt.Sprintf("%s~%x", long[:keptBytes], sha256.Sum256([]byte(long+"1")))
	longNames := strings.ReplaceAll("#a,#b,#c,#d,#e,#f", "#", long[:MaxNameBytes-1])
	counts := map[string]string{}
	for range 6000 {
		policy, unit := pick("p", "p.q", long[:64]), pick("", "", "input", long[:32])
		per := mustPer(t, pick("none", "service", "user", "account,service", "subnet", "a", "a,b,c", "b,a,c", "user,address,subnet", longNames))
		c, values := Call{Address: netip.MustParseAddr(pick("10.0.0.1", "10.0.1.1", "ffff:ffff:ffff:ffff::1"))}, [MaxPer][]byte{}
		for i, name := range per.Names() {
			if name != Address && name != Subnet {
				c.Put([]byte(name), []byte(pick("", ":", "\x01:", "p", long+"1", long+"2", shortened, long[:maxWholeBytes+1])))
			}
			values[i] = c.Get(name)
		}
		key := keyOf([]byte("earlier"), policy, per, &c, unit)
		plain := keyOf(nil, policy, per, &c, "")
		count, name := fmt.Sprintf("%s %s %s %q", policy, per, unit, values), fmt.Sprintf("%q", [][]byte{key.User, key.Service})
		if other, seen := counts[name]; seen && other != count || len(key.Service) > op.MaxKeyBytes || !bytes.Equal(key.User, plain.User) {
			t.Fatalf("%s has the key %s, as has %s", count, name, other)
		}
		counts[name] = count
		w := WhoseKey(&ringbuf.Key{Kind: key.Kind, User: key.User, Service: key.Service})
		again := keyOf(nil, policy, per, new(w.Call()), unit)
		if w.Shortened {
			w.Values, again = values, key
		}
		if got := fmt.Sprintf("%s %s %s %q", w.Policy, w.Per, w.Unit, w.Values); got != count || !bytes.Equal(again.Service, key.Service) {
			t.Fatalf("%s is read as %s", count, got)
		}
	}
}

func TestSharingCoversAllUnitsOfAPolicyAndNoOther(t *testing.T) {
	c, _ := callOf("user", "u", "service", "s")
	for _, text := range []string{"none", "user", "user,service", "user,model"} {
		var scope ringbuf.Scope
		per := mustPer(t, text)
		Share(&scope, "p", per)
		for _, count := range [][2]string{{"p", ""}, {"p", "input"}, {"p2", ""}, {"p2", "input"}, {"", "input"}} {
			key := keyOf(nil, count[0], per, &c, count[1])
			shared := slices.ContainsFunc(scope.Policies, func(p string) bool {
				return p == string(key.Service) || strings.HasSuffix(p, ":") && bytes.HasPrefix(key.Service, []byte(p))
			})
			if shared != (count[0] == "p") {
				t.Errorf("per %s, %q is shared: %v", per, count, shared)
			}
		}
	}
}

func listOf(values map[string]string) (list List, err error) {
	for name, value := range values {
		if list, err = list.Add(name, value); err != nil {
			break
		}
	}
	return list, err
}

func TestListsAreEqualInAnyOrder(t *testing.T) {
	long := strings.Repeat("v", MaxValueBytes)
	a, err := listOf(map[string]string{"B": long, "a": "1", "c": "3"})
	b := List("").Put("c", "x").Put("d", "4").Put("a", "1").Put("b", long).Put("c", "3").Without("D")
	if err != nil || a != b || a.Get("b") != long || a.Check() != nil {
		t.Errorf("got %q and %q, %v", a, b, err)
	}
	for _, bad := range []map[string]string{{"a": "1", "A": "2"}, {"a": ""}, {"a b": "1"}} {
		if _, err := listOf(bad); err == nil {
			t.Errorf("%v is a list", bad)
		}
	}
}

func FuzzStoredBytes(f *testing.F) {
	f.Add([]byte("\x05p:account,model:input:\x01m"))
	f.Add([]byte("\x01a\x81"))
	f.Fuzz(func(t *testing.T, data []byte) {
		w := WhoseKey(&ringbuf.Key{Kind: ringbuf.Policy, User: []byte("u"), Service: data})
		w.Call()
		w.Service()
		if list := List(data); list.Check() == nil {
			if again, _ := listOf(maps.Collect(list.All())); again != list {
				t.Fatalf("%q is accepted, and is not %q", list, again)
			}
		}
	})
}

func keyOf(buffer []byte, policy string, per Per, c *Call, unit string) (key Key) {
	key.Set(buffer, policy, per, c, unit)
	return key
}
