package command

import (
	"maps"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/rules"
)

// addMembers moves users who are in another group, and replies with the number who were not in this one.
func (r *request) addMembers(out []byte) ([]byte, error) {
	return r.changeMembers(out, "users added to a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		change.Add(rules.Entry{Key: key, MemberOf: r.args[0]})
		return !inGroup
	})
}

func (r *request) removeMembers(out []byte) ([]byte, error) {
	return r.changeMembers(out, "users removed from a group", func(key rules.Key, inGroup bool, change *rules.Batch) bool {
		if inGroup {
			change.Add(rules.Entry{Key: key, Deleted: true})
		}
		return inGroup
	})
}

// changeMembers makes one change of what each user's turn adds to it, and replies with how many turns counted.
func (r *request) changeMembers(out []byte, event string, turn func(rules.Key, bool, *rules.Batch) bool) ([]byte, error) {
	if err := CheckNames(r.args...); err != nil {
		return nil, err
	}
	group, users := r.args[0], slices.Compact(slices.Sorted(slices.Values(r.args[1:])))
	var count int64
	err := r.store.Update(r.ctx, func(current *rules.Table) (change rules.Batch) {
		for _, user := range users {
			key := rules.Key{Kind: rules.Member, User: user}
			if held, _ := current.Get(key); turn(key, held.MemberOf == group, &change) {
				count++
			}
		}
		return change
	})
	if err == nil && count > 0 {
		r.log.Info(event, "group", group, "users", count, "client", r.client)
	}
	return redcon.AppendInt(out, count), err
}

// listGroups replies with the groups that have members, or with the members of one.
func (r *request) listGroups(out []byte) ([]byte, error) {
	names := map[string]bool{}
	for e := range r.store.Set().Stored.All(rules.Member) {
		if len(r.args) == 0 {
			names[e.MemberOf] = true
		} else if e.MemberOf == r.args[0] {
			names[e.User] = true
		}
	}
	return appendStrings(out, slices.Sorted(maps.Keys(names))), nil
}
