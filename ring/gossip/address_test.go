package gossip

import (
	"net/netip"
	"testing"
)

// No test here opens a socket.

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]endpoint{
		"a.test": {"a.test", 7379}, "a.test:7001": {"a.test", 8001}, "127.0.0.1": {"127.0.0.1", 7379},
		"::1": {"::1", 7379}, "[::1]": {"::1", 7379}, "[::1]:64535": {"::1", 65535},
		"": {}, ":7001": {}, "a:": {}, "a:0": {}, "a:64536": {}, "a:x": {}, "redis://a:1": {}, "a b": {}, "a:1,b:2": {},
	} {
		if got, err := parseEndpoint(text); got != want || (err != nil) != (want == endpoint{}) {
			t.Errorf("parseEndpoint(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestRefusedConfigurations(t *testing.T) {
	c := newCluster(t)
	c.dns.Store("far.test", addrs("127.0.0.1", "192.0.2.1"))
	local := Member{Addr: "127.0.0.1:7001"}
	for want, config := range map[string]Config{
		"gossip on 0.0.0.0 is beyond loopback":     {Self: local, Bind: "0.0.0.0"},
		"--advertise 192.0.2.1 is beyond loopback": {Self: Member{Addr: "192.0.2.1:7001"}, Bind: "127.0.0.1"},
		"--join 192.0.2.1 is beyond loopback":      {Self: local, Bind: "127.0.0.1", Seeds: []string{"192.0.2.1"}},
		"--join far.test is beyond loopback":       {Self: local, Bind: "127.0.0.1", Seeds: []string{"far.test"}},
		`--join: "a:b" needs a port`:               {Self: local, Bind: "127.0.0.1", Seeds: []string{"a:b"}},
		"is not an IP address":                     {Self: local, Bind: "localhost"},
		"--cluster-secret is empty":                {Self: local, Bind: "127.0.0.1", Secrets: []string{""}},
		"set --advertise":                          {Self: Member{Addr: "[::]:7001"}, Bind: "::", Secrets: []string{"s"}},
	} {
		at, err := locate(config, c.lookup)
		if err == nil {
			_, err = newSeeds(config, at, c.lookup, nil)
		}
		c.wantError(err, want)
	}
}

func TestAdvertisedNameChoosesAmongOwnAddresses(t *testing.T) {
	c := newCluster(t)
	c.dns.Store("fresh", addrs("192.0.2.2"))
	c.dns.Store("stale", addrs("192.0.2.9"))
	c.dns.Store("etc-hosts", addrs("127.0.0.1"))
	at := location{bind: netip.MustParseAddrPort("0.0.0.0:7379"), interfaces: addrs("127.0.0.1", "fe80::1", "192.0.2.1", "192.0.2.2")}
	for host, want := range map[string]string{
		"fresh": "192.0.2.2", "stale": "192.0.2.1", "etc-hosts": "192.0.2.1", "unknown": "192.0.2.1", "192.0.2.7": "192.0.2.7",
	} {
		if got := at.advertisedIP(endpoint{host, 7379}, c.lookup); got.String() != want {
			t.Errorf("%s: advertised %v, want %s", host, got, want)
		}
	}
}

func TestOthersLeavesSelfOut(t *testing.T) {
	for _, tc := range []struct {
		bind string
		ips  []netip.Addr
		port uint16
		want int
	}{
		{"127.0.0.1:7379", addrs("::1", "127.0.0.1"), 7379, 0},
		{"127.0.0.1:7379", addrs("::1", "127.0.0.1"), 7380, 2},
		{"127.0.0.1:7379", addrs("127.0.0.2", "127.0.0.1"), 7379, 1},
		{"0.0.0.0:7379", addrs("127.0.0.1", "192.0.2.1", "192.0.2.2"), 7379, 1},
	} {
		at := location{bind: netip.MustParseAddrPort(tc.bind), interfaces: addrs("192.0.2.1")}
		if got := at.others(tc.ips, tc.port); len(got) != tc.want {
			t.Errorf("%+v: others = %v", tc, got)
		}
	}
}
