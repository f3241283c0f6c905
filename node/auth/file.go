package auth

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	maxFileBytes = 4 << 20
	// maxListed bounds a credential's services, which go with each script that it has forwarded, and its policies.
	maxListed    = 64
	digestPrefix = "sha256:"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// An Entry is one name of the users file.
type Entry struct {
	Name                               string
	Passwords, Can, Services, Policies []string
}

// readFile adds the passwords of a users file to those of the flags.
func readFile(path string, holders map[digest]holder) (map[digest]holder, error) {
	text, err := yamlfile.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return holders, parse(text, holders)
}

func parse(text []byte, holders map[digest]holder) error {
	root, err := yamlfile.Parse(text)
	if err != nil {
		return err
	}
	fields, err := root.Fields("the users file", "users")
	if err != nil {
		return err
	}
	if fields["users"].Blank() { // as when a file is half written
		return errors.New(`the file has no users; write "users: {}" if that is meant`)
	}
	taken := map[string]string{} // what to say to a second entry of each name
	for _, h := range holders {
		taken[h.name] = "--requirepass names default, and --adminpass names admin"
	}
	return fields["users"].EachPair("users", func(key, value yamlfile.Node) error {
		e, err := readEntry(key, value)
		if err != nil {
			return err
		}
		if advice, ok := taken[e.Name]; ok {
			return key.Errorf("%s is named twice; %s", e.Name, advice)
		}
		taken[e.Name] = "to give it another password, add that to the passwords of its first entry"
		if err := e.addTo(holders); err != nil {
			return key.Errorf("%v", err)
		}
		return nil
	})
}

func readEntry(key, value yamlfile.Node) (e Entry, err error) {
	if e.Name, err = key.Name("a user's name"); err != nil {
		return e, err
	}
	fields, err := value.Fields("a user", "passwords", "can", "services", "policies")
	list := func(name string) []string {
		texts, problem := fields[name].Texts(name)
		if problem == nil && len(texts) == 0 && fields[name].Given() { // which must not come to mean all
			problem = key.Errorf("%s of %s is empty", name, e.Name)
		}
		err = cmp.Or(err, problem)
		return texts
	}
	e.Passwords, e.Can, e.Services, e.Policies = list("passwords"), list("can"), list("services"), list("policies")
	for _, name := range []string{"services", "policies"} {
		err = cmp.Or(err, fields[name].Each(func(item yamlfile.Node) error {
			_, slip := item.Name("one of the " + name)
			return slip
		}))
	}
	return e, err
}

// addTo never repeats a password in an error, as one may have been written there by mistake.
func (e *Entry) addTo(holders map[digest]holder) error {
	g, err := e.grant()
	if err != nil {
		return err
	}
	if len(e.Passwords) == 0 {
		return fmt.Errorf("%s has no passwords", e.Name)
	}
	for _, text := range e.Passwords {
		digits, ok := strings.CutPrefix(text, digestPrefix)
		sum, err := hex.DecodeString(digits)
		if !ok || err != nil || len(sum) != sha256.Size {
			return fmt.Errorf("a password of %s is not sha256: and 64 hex digits; `ringlimit credential` makes one", e.Name)
		}
		if digest(sum) == sha256.Sum256(nil) {
			return fmt.Errorf("a password of %s is the digest of an empty one", e.Name)
		}
		if other, ok := holders[digest(sum)]; ok && other.name != e.Name {
			return fmt.Errorf("%s has the same password as %s", e.Name, other.name)
		}
		holders[digest(sum)] = holder{e.Name, g}
	}
	return nil
}

func (e *Entry) grant() (grant, error) {
	g := grant{services: e.Services, policies: e.Policies}
	if !namePattern.MatchString(e.Name) {
		return g, fmt.Errorf("the name %.64q must be up to 64 letters, digits and _.@-, and start with a letter or digit", e.Name)
	}
	for _, name := range e.Can {
		i := slices.Index(rightNames, name)
		if i < 0 {
			return g, fmt.Errorf("%s has the unknown right %.64q; use %s", e.Name, name, allRights)
		}
		g.rights |= 1 << i
	}
	if err := g.check(); err != nil {
		return g, fmt.Errorf("%s %w", e.Name, err)
	}
	if g.rights&Unblock != 0 {
		g.rights |= ResetAnyPolicy
	}
	if g.rights&Admin != 0 {
		g.rights = allRights
	}
	return g, nil
}

// check refuses a restriction that would restrict nothing, or match nothing.
func (g *grant) check() error {
	isBadPattern := func(service string) bool {
		return service == "" || len(service) > ringbuf.MaxNameBytes || strings.Contains(strings.TrimSuffix(service, "*"), "*")
	}
	switch {
	case g.rights == 0:
		return fmt.Errorf("has no rights; give it %s", allRights)
	case g.rights&Admin != 0 && len(g.services)+len(g.policies) > 0:
		return errors.New("is an admin, whom services and policies cannot limit")
	case len(g.services) > 0 && g.rights&Decide == 0:
		return errors.New("has services, which limit only the right decide")
	case len(g.policies) > 0 && g.rights&Rules == 0:
		return errors.New("has policies, which limit only the right rules")
	case max(len(g.services), len(g.policies)) > maxListed:
		return fmt.Errorf("has over %d services or policies", maxListed)
	case slices.ContainsFunc(g.services, isBadPattern):
		return errors.New("has a service that is neither a name nor a prefix and then *")
	case slices.Contains(g.policies, ""):
		return errors.New("has a policy with no name")
	}
	return nil
}

// Issue makes a password, and the line that gives it to the entry under "users:". The password has 130 random bits,
// which is why a quick hash is enough to keep it.
func (e *Entry) Issue() (password, line string, err error) {
	if _, err := e.grant(); err != nil {
		return "", "", err
	}
	password = rand.Text()
	line = fmt.Sprintf(`  %q: {passwords: ["%s%x"], can: [%s]`, e.Name, digestPrefix, sha256.Sum256([]byte(password)), strings.Join(e.Can, ", "))
	return password, line + formatList("services", e.Services) + formatList("policies", e.Policies) + "}", nil
}

func formatList(name string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	text, _ := json.Marshal(items) // strings cannot fail
	return fmt.Sprintf(", %s: %s", name, text)
}
