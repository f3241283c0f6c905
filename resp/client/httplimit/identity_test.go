package httplimit

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func identity(t testing.TB) *Identity {
	id := &Identity{UserHeader: "x-user", GroupHeader: "X-Group", KeyHeader: "Authorization"}
	if err := id.Proxies.UnmarshalText([]byte("10.0.0.0/8, fd00::1")); err != nil {
		t.Fatal(err)
	}
	return id
}

func TestAddressOfARequest(t *testing.T) {
	for _, c := range []struct{ peer, forwardedFor, want string }{
		{"192.0.2.1:5", "198.51.100.1", "ip:192.0.2.1"},
		{"[::ffff:192.0.2.1]:5", "", "ip:192.0.2.1"},
		{"[2001:db8:0:1:a::1]:5", "", "ip:2001:db8:0:1::/64"},
		{"[2001:db8:0:1:b::2%eth0]:5", "", "ip:2001:db8:0:1::/64"},
		{"10.0.0.1:5", "", "ip:10.0.0.1"},
		{"10.0.0.1:5", "203.0.113.9, 192.0.2.1", "ip:192.0.2.1"},
		{"10.0.0.1:5", "203.0.113.9\n192.0.2.1:443,10.0.0.2", "ip:192.0.2.1"},
		{"10.0.0.1:5", "192.0.2.1\n10.0.0.2", "ip:192.0.2.1"},
		{"10.0.0.1:5", "203.0.113.9, unknown", "ip:10.0.0.1"},
		{"10.0.0.1:5", "nonsense, [2001:db8::1]", "ip:2001:db8::/64"},
		{"[::ffff:10.0.0.1]:5", "::ffff:192.0.2.1", "ip:192.0.2.1"},
		{"[fd00::1]:5", "192.0.2.1", "ip:192.0.2.1"},
		{"[fd00::2]:5", "192.0.2.1", "ip:fd00::/64"},
		{"@", "192.0.2.1", ""},
	} {
		caller, err := identity(t).Caller(&http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": strings.Split(c.forwardedFor, "\n")}})
		if got := AddressUser(caller.Address); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func FuzzClientCannotChooseItsAddress(f *testing.F) {
	f.Add("10.0.0.9, [::1")
	id := identity(f)
	f.Fuzz(func(t *testing.T, claimed string) {
		got := id.Proxies.Client(netip.MustParseAddr("10.0.0.1"), []string{claimed, claimed + ", 192.0.2.1"})
		if got != netip.MustParseAddr("192.0.2.1") {
			t.Errorf("got %v", got)
		}
	})
}

func TestIdentityHeadersNeedATrustedPeer(t *testing.T) {
	r := &http.Request{Header: http.Header{"X-User": {"alice"}, "X-Group": {"premium"}, "Authorization": {"k"}}}
	for peer, want := range map[string]Caller{"192.0.2.1": {Key: "k"}, "10.0.0.1": {Name: "alice", Group: "premium", Key: "k"}} {
		r.RemoteAddr, want.Address = peer+":5", netip.MustParseAddr(peer)
		if got, err := identity(t).Caller(r); got != want || err != nil {
			t.Errorf("from %s: got %+v, %v", peer, got, err)
		}
	}
	r.RemoteAddr = "10.0.0.1:5"
	r.Header.Add("X-User", "bob")
	if _, err := identity(t).Caller(r); !errors.Is(err, ErrIdentity) {
		t.Errorf("two users: got %v", err)
	}
}

func TestKindsOfUserNeverCollide(t *testing.T) {
	address, key := AddressUser(netip.MustParseAddr("192.0.2.1")), KeyUser("secret")
	seen := map[string]bool{address: true, key: true}
	for _, name := range []string{"alice", "user:alice", "user:user:alice", address, key, "user:" + address, "192.0.2.1", "secret"} {
		if seen[NameUser(name)] {
			t.Errorf("the name %q takes another's quota", name)
		}
		seen[NameUser(name)] = true
	}
}

func TestEverySpellingOfASchemeIsOneKey(t *testing.T) {
	for _, scheme := range []string{"", " ", "Bearer ", "bearer  ", "ApiKey ", "apikey ", "ApiKey  ", "Token\t", " SSWS \t "} {
		if got, want := KeyUser(scheme+"secret"), "key:2bb80d537b1da3e38bd30361aa855686"; got != want {
			t.Errorf("after %q: got %s, want %s", scheme, got, want)
		}
	}
}

// anyToken takes every token for alice's.
type anyToken struct{}

func (anyToken) Verify(string) (Claims, bool) { return Claims{Name: "alice"}, true }
func (anyToken) NamesAccounts() bool          { return false }

func TestATokenIsReadHoweverItsJSONIsLaidOut(t *testing.T) {
	for _, space := range []string{"", " ", "\n  ", "\r\n", "\t"} {
		var caller Caller
		header := base64.RawURLEncoding.EncodeToString([]byte("{" + space + `"alg":"ES256"}`))
		(&Identity{Tokens: anyToken{}}).ReadToken(&caller, "Bearer "+header+".e30.c2ln")
		if caller.Name != "alice" {
			t.Errorf("with %q, the token was not read", space)
		}
	}
}
