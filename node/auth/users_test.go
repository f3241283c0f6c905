package auth

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

func digestOf(password string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(password)))
}

func usersOf(text string) (*Users, error) {
	u, holders := &Users{}, Config{Passwords: []string{"plain"}, File: "users.yaml"}.ofFlags()
	err := parse([]byte(text), holders)
	u.replace(holders)
	return u, err
}

func TestMistakesInTheFileAreNamed(t *testing.T) {
	entry := func(name, fields string) string {
		return fmt.Sprintf("\n  %s: {passwords: [%s], %s}", name, digestOf("secret"), fields)
	}
	for _, mistake := range [][2]string{
		{"", "no users"},
		{entry("a", "can: [decide], service: [s]"), "service"},
		{entry("a", "can: [decide], services: []"), "services of a is empty"},
		{entry("a", "can: [decide], services: "), "services of a is empty"},
		{entry("a", "can: [decide], services: ['a*b']"), "neither a name nor a prefix"},
		{entry("a", "can: [decide], services: ["+strings.Repeat("s,", maxListed)+"s]"), "over 64"},
		{entry("a", "can: [read], services: [s]"), "only the right decide"},
		{entry("a", "can: [profiles], policies: [p]"), "only the right rules"},
		{entry("a", "can: [rules], policies: ['']"), "one of the policies is empty"},
		{" {a: {passwords: [" + digestOf("secret") + "], can: [decide], services: [“s”]}}", "curly quotes"},
		{"\n  a:\n    passwords: " + digestOf("secret") + "\n    can: decide\n    services: search, images", "looks like several names"},
		{entry("a", "can: [admin, rules], policies: [p]"), "cannot limit"},
		{entry("a", "can: [write]"), `line 2: a has the unknown right "write"`},
		{entry("a", ""), "has no rights"},
		{entry("'a:b'", "can: [read]"), "must be up to 64"},
		{entry("default", "can: [read]"), "named twice; --requirepass"},
		{entry("a", "can: [read]") + entry("a", "can: [read]"), "line 3: a is named twice; to give it another password"},
		{entry("a", "can: [read]") + entry("b", "can: [admin]"), "b has the same password as a"},
		{" {a: {can: [read]}}", "no passwords"},
		{" {a: {passwords: [hunter2], can: [read]}}", "64 hex digits"},
		{" {a: {passwords: [" + digestOf("") + "], can: [read]}}", "empty one"},
		{" {a: {passwords: [" + digestOf("plain") + "], can: [read]}}", "same password as default"},
	} {
		_, err := usersOf("users:" + mistake[0])
		if err == nil || !strings.Contains(err.Error(), mistake[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", mistake[0], err, mistake[1])
		}
	}
}

func TestAnIssuedLineReadsBackAndTravels(t *testing.T) {
	e := Entry{Name: "007", Can: []string{"decide", "rules"}, Services: []string{`a"b: #`, "*", "é-*"}, Policies: []string{"no"}}
	password, line, err := e.Issue()
	if err != nil {
		t.Fatal(err)
	}
	u, err := usersOf("users:\n" + line)
	c, ok := u.LogIn(e.Name, password)
	if err != nil || !ok {
		t.Fatalf("%s: %v", line, err)
	}
	if got := *c.grant.Load(); !reflect.DeepEqual(got, grant{Decide | Rules, e.Services, e.Policies}) {
		t.Errorf("%s gave %+v", line, got)
	}
	fields := wire.NewReader(c.AppendBinary(nil))
	if got := ReadBinary(&fields); got.Name != e.Name || !reflect.DeepEqual(*got.grant.Load(), grant{Decide | Rules, e.Services, nil}) {
		t.Errorf("another node got %s with %+v", got, got.grant.Load())
	}
}

func FuzzUsersFile(f *testing.F) {
	f.Add("users: {a: {passwords: [" + digestOf("x") + "], can: [decide, rules], services: [s*], policies: [p]}}")
	f.Fuzz(func(t *testing.T, text string) {
		u, _ := usersOf(text)
		if u.HolderOf("") != nil || u.HolderOf("plain").Can(Admin) {
			t.Error("the file has changed what the flags allow")
		}
	})
}
