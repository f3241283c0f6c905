package manage

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
)

var errWhoseProfile = errors.New("ERR say whose profile it is: USER <name> or ACCOUNT <name>")

// parseProfile reads whose profile a command is about, and copies the words after that.
func parseProfile(args [][]byte) (key rules.Key, words []string, err error) {
	switch {
	case command.Is(args[2], attr.User):
		key.Kind = rules.UserProfile
	case command.Is(args[2], attr.Account):
		key.Kind = rules.AccountProfile
	default:
		return key, nil, errWhoseProfile
	}
	if key.User = string(args[3]); len(args[4:]) > maxProfileWords {
		return key, nil, errLongProfile
	}
	for _, word := range args[4:] {
		words = append(words, string(word))
	}
	return key, words, command.CheckName("a user or account", args[3])
}

// maxProfileWords is a name and a value for the account, and for each other attribute.
const maxProfileWords = 2 * (1 + attr.MaxWith)

var errLongProfile = errors.New("ERR that is more attributes than a profile can have")

// setProfile leaves the attributes that it does not name.
func (m *manager) setProfile(by *auth.Credential, args [][]byte) command.Handler {
	key, words, err := parseProfile(args)
	if err != nil {
		return failWith(err)
	}
	if len(words)%2 != 0 {
		return failWith(command.WrongArity("ratelimit.profile|set"))
	}
	var given attr.List
	for pair := range slices.Chunk(words, 2) {
		if given, err = given.Add(pair[0], pair[1]); err != nil {
			return failWith(refusal(err))
		}
	}
	return m.write(by, m.stored, "profile set", func(current *rules.Draft) (rules.Batch, error) {
		held, _ := current.Get(key)
		e := rules.Entry{Key: key, Profile: held.Profile}
		for name, value := range given.All() {
			e.Profile = e.Profile.Put(name, value)
		}
		return rules.BatchOf(e), e.Validate()
	}, func(c *command.Call) { c.OK() })
}

// deleteProfile removes the attributes that it names, or else all. It replies with whether there were any.
func (m *manager) deleteProfile(by *auth.Credential, args [][]byte) command.Handler {
	key, names, err := parseProfile(args)
	for _, name := range names {
		_, bad := attr.ParseName(name)
		err = cmp.Or(err, refusal(bad))
	}
	if err != nil {
		return failWith(err)
	}
	var changed bool
	return m.write(by, m.stored, "profile deleted", func(current *rules.Draft) (rules.Batch, error) {
		held, _ := current.Get(key)
		var rest attr.List
		if len(names) > 0 {
			rest = held.Profile
		}
		for _, name := range names {
			rest = rest.Without(name)
		}
		if changed = rest != held.Profile; !changed && len(names) > 0 {
			return nil, nil // writing the whole profile again could undo another node's change to it
		}
		return rules.BatchOf(rules.Entry{Key: key, Profile: rest, Deleted: rest == ""}), nil
	}, func(c *command.Call) { c.Bool(changed) })
}

func (m *manager) getProfile(c *command.Call) error {
	key, _, err := parseProfile(c.Args)
	if err != nil {
		return err
	}
	held, _ := m.rules.Set().Stored.Get(key)
	var fields []string
	for name, value := range held.Profile.All() {
		fields = append(fields, name, value)
	}
	replyTexts(c, fields)
	return nil
}
