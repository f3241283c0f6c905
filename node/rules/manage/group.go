package manage

import (
	"iter"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
)

// addMembers moves users who are in another group, and replies with the number who were not in this one.
func (m *manager) addMembers(c *command.Call) error {
	group := string(c.Args[2])
	return m.changeMembers(c, "users added to a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		change.Add(rules.Entry{Key: key, MemberOf: group})
		return !inGroup
	})
}

func (m *manager) removeMembers(c *command.Call) error {
	return m.changeMembers(c, "users removed from a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		if inGroup {
			change.Add(rules.Entry{Key: key, Deleted: true})
		}
		return inGroup
	})
}

// changeMembers makes one change of what each user's turn adds to it, and replies with how many turns counted.
func (m *manager) changeMembers(c *command.Call, event string, turn func(rules.Key, bool, *rules.Batch) bool) error {
	var names []string
	for _, name := range c.Args[2:] {
		if err := command.CheckName("a group or user", name); err != nil {
			return err
		}
		names = append(names, string(name))
	}
	group, users := names[0], names[1:]
	slices.Sort(users)
	var count int64
	err := m.update(c, event, rules.Member, func(current *rules.Table) (change rules.Batch, _ error) {
		for _, user := range slices.Compact(users) {
			key := rules.Key{Kind: rules.Member, User: user}
			if held, _ := current.Get(key); turn(key, held.MemberOf == group, &change) {
				count++
			}
		}
		return change, nil
	})
	c.Int(count)
	return err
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
