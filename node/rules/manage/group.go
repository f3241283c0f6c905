package manage

import (
	"iter"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
)

// addMembers moves users who are in another group, and replies with the number who were not in this one.
func (m *manager) addMembers(by *auth.Credential, args [][]byte) command.Handler {
	group := string(args[2])
	return m.changeMembers(by, args, "users added to a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		change.Add(rules.Entry{Key: key, MemberOf: group})
		return !inGroup
	})
}

func (m *manager) removeMembers(by *auth.Credential, args [][]byte) command.Handler {
	return m.changeMembers(by, args, "users removed from a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		if inGroup {
			change.Add(rules.Entry{Key: key, Deleted: true})
		}
		return inGroup
	})
}

// changeMembers makes one change of what each user's turn adds to it, and replies with how many turns counted.
func (m *manager) changeMembers(by *auth.Credential, args [][]byte, event string, turn func(rules.Key, bool, *rules.Batch) bool) command.Handler {
	var names []string
	for _, name := range args[2:] {
		if err := command.CheckName("a group or user", name); err != nil {
			return failWith(err)
		}
		names = append(names, string(name))
	}
	group, users := names[0], names[1:]
	slices.Sort(users)
	users = slices.Compact(users)
	var count int64
	return m.write(by, m.stored, event, func(current *rules.Draft) (change rules.Batch, _ error) {
		count = 0
		for _, user := range users {
			key := rules.Key{Kind: rules.Member, User: user}
			if held, _ := current.Get(key); turn(key, held.MemberOf == group, &change) {
				count++
			}
		}
		return change, nil
	}, func(c *command.Call) { c.Int(count) })
}

// listGroups replies with the groups that have members, or with the members of one.
func (m *manager) listGroups(c *command.Call) error {
	if len(c.Args) > 3 {
		return command.WrongArity("ratelimit.group|list")
	}
	table := m.rules.Set().Stored
	return c.Client.Account().WithRoom(table.ListingBytes(rules.Member), func() {
		if len(c.Args) == 3 {
			members := table.ListMembersOf(string(c.Args[2]))
			c.Array(members.Len())
			sendEach(c, members.All(), func(e rules.Entry) { c.Texts(e.User) })
			return
		}
		groups, count := groupsOf(table.ListMembers()), 0
		for range groups {
			count++
		}
		c.Array(count)
		sendEach(c, groups, func(group string) { c.Texts(group) })
	})
}

func groupsOf(members rules.Listing) iter.Seq[string] {
	return func(yield func(string) bool) {
		last := ""
		for e := range members.All() {
			if e.MemberOf != last && !yield(e.MemberOf) {
				return
			}
			last = e.MemberOf
		}
	}
}
