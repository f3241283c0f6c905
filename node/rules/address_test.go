package rules

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

func TestParseRange(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.7": "192.0.2.7", "192.0.2.7/32": "192.0.2.7", "0.0.0.0/0": "0.0.0.0/0", "2001:DB8:0::/48": "2001:db8::/48",
		"::ffff:192.0.2.7": "192.0.2.7", "::ffff:10.0.0.0/104": "10.0.0.0/8",
		"10.1.2.3/8": "write 10.0.0.0/8, or 10.1.2.3 alone",
		"10.0.0.*":   "must be one such as", "10.0.0.0/33": "must be one such as", "fe80::1%eth0": "must be one such as",
	} {
		r, err := ParseRange(text)
		if err == nil && FormatRange(r) != want || err != nil && !strings.Contains(err.Error(), " "+want) {
			t.Errorf("%s gave %s, %v; want %s", text, r, err, want)
		}
	}
}

func TestUsersThatTheGatewayNeverNames(t *testing.T) {
	for user, reached := range map[string]bool{
		"ip:192.0.2.7": true, "ip:2001:db8::/64": true, "ip:::/64": true, "zip:1": true, "user:ip:1": true,
		"ip:203.0.113.0/24": false, "ip:2001:db8::1": false, "ip:2001:DB8::/64": false, "ip:2001:db8::1/64": false,
		"ip:192.0.2.7/64": false, "ip:192.0.2.07": false, "ip:::ffff:192.0.2.7": false, "ip:10.*": false, "ip:": false,
	} {
		if err := (Key{User: user}).CheckReach(); (err == nil) != reached {
			t.Errorf("%s gave %v", user, err)
		}
	}
}

// A user that stands for a /64 is not known to be in any smaller range.
func TestAddressOfAUser(t *testing.T) {
	var b Batch
	for i, text := range []string{"2001:db8::/32", "2001:db8::/128", "::/0", "192.0.2.0/24"} {
		b.Add(Entry{Key: Key{Address: netip.MustParsePrefix(text)}, Limits: perSecond(i + 1)})
	}
	b.Add(Entry{Key: Key{Kind: Definition, Policy: "p"}, Per: per("subnet")})
	table := NewTable(b)
	set := NewSet(table, table)
	for user, want := range map[string]string{
		"ip:2001:db8::/64": "1/1s ip:2001:db8::/56", "ip:2001:db8::": "2/1s ip:2001:db8::/56", "ip:1:2:3:4ff::/64": "3/1s ip:1:2:3:400::/56",
		"ip:192.0.2.7": "4/1s ip:192.0.2.0/24", "ip:10.0.0.1": "100/10s ip:10.0.0.0/24", "ip:nonsense": "100/10s ", "192.0.2.7": "100/10s ",
	} {
		var m Match
		q := Query{Call: attr.Call{User: []byte(user)}}
		set.Default().Lookup(&q, &m)
		subject := q.Get(attr.Subnet)
		if got := fmt.Sprintf("%s %s", m.Limits[0], subject); got != want {
			t.Errorf("%s gave %s; want %s", user, got, want)
		}
	}
}
