package postgres

import (
	"cmp"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A table is one of those that hold entries.
type table int

const (
	rulesTable table = iota
	membersTable
	policyRulesTable
	policiesTable
	tables
)

const allTables = `ringlimit_rules, ringlimit_members, ringlimit_policies, ringlimit_policy_rules`

func tableOf(k rules.Key) table {
	switch {
	case k.Kind == rules.Member:
		return membersTable
	case k.Kind == rules.Definition:
		return policiesTable
	case k.Policy != "" || k.Address.IsValid():
		return policyRulesTable
	}
	return rulesTable
}

// Both queries give rows. The policies are never among the changes.
const (
	selectAll = `
		SELECT 'rule', 'default', user_id, group_name, '', service, shadow, limits FROM ringlimit_rules
		UNION ALL SELECT 'rule', policy, user_id, group_name, address_key, service, shadow, limits FROM ringlimit_policy_rules
		UNION ALL SELECT 'member', 'default', user_id, '', '', '', false, group_name FROM ringlimit_members
		UNION ALL SELECT 'policy', name, '', '', '', '', false, per || CASE WHEN global THEN '; global' ELSE '' END
			FROM ringlimit_policies`
	selectChanged = `
		SELECT CASE WHEN member THEN 'member' ELSE 'rule' END, policy, user_id, group_name, address_key, service, shadow, CASE
			WHEN member THEN (SELECT m.group_name FROM ringlimit_members m WHERE m.user_id = c.user_id)
			WHEN policy = 'default' AND address_key = '' THEN (SELECT r.limits FROM ringlimit_rules r
				WHERE (r.user_id, r.group_name, r.service, r.shadow) = (c.user_id, c.group_name, c.service, c.shadow))
			ELSE (SELECT r.limits FROM ringlimit_policy_rules r WHERE ` + samePolicyRule + `) END
		FROM (SELECT DISTINCT member, policy, user_id, group_name, address_key, service, shadow FROM ringlimit_changes
			WHERE revision > $1 AND revision <= $2) c`

	samePolicyRule = `(r.policy, r.user_id, r.group_name, r.address_key, r.service, r.shadow) =
		(c.policy, c.user_id, c.group_name, c.address_key, c.service, c.shadow)`
)

// A row is an entry as the database gives it.
type row struct {
	kind, policy, user, group, address, service string
	shadow                                      bool
	value                                       *string // the limits, a member's group or a policy's definition; nil if deleted
}

func (r *row) targets() []any {
	return []any{&r.kind, &r.policy, &r.user, &r.group, &r.address, &r.service, &r.shadow, &r.value}
}

func (r *row) entry() (e rules.Entry, err error) {
	if e.Key, err = r.key(); err != nil {
		// No rule can have this name, so the row is not taken for the one that has the rest of its key.
		e.Policy, e.Deleted = fmt.Sprintf("%.64s, %.64s", r.policy, r.address), r.value == nil
		return e, err
	}
	switch {
	case r.value == nil:
		e.Deleted = true
	case e.Kind == rules.Member:
		e.MemberOf = *r.value
	case e.Kind == rules.Definition:
		err = e.SetText(*r.value)
	default:
		e.Limits, err = limit.ParseList(*r.value)
	}
	return e, cmp.Or(err, e.Validate())
}

func (r *row) key() (k rules.Key, err error) {
	k = rules.Key{User: r.user, Group: r.group, Service: r.service}
	switch {
	case r.kind == "member":
		k.Kind = rules.Member
	case r.kind == "policy":
		k.Kind = rules.Definition
	case r.shadow:
		k.Kind = rules.Shadow
	}
	if k.Policy, err = rules.ParsePolicyName(r.policy); err == nil && r.address != "" {
		k.Address, err = rules.ParseRange(r.address)
	}
	return k, err
}

// writes has each table's statements, which read the entries as the table c.
var writes = [tables]struct{ put, drop string }{
	rulesTable: {
		put: `INSERT INTO ringlimit_rules (user_id, group_name, service, shadow, limits)
			SELECT user_id, group_name, service, shadow, value FROM c
			ON CONFLICT (user_id, group_name, service, shadow) DO UPDATE SET limits = excluded.limits`,
		drop: `DELETE FROM ringlimit_rules r USING c
			WHERE (r.user_id, r.group_name, r.service, r.shadow) = (c.user_id, c.group_name, c.service, c.shadow)`,
	},
	membersTable: {
		put: `INSERT INTO ringlimit_members (user_id, group_name) SELECT user_id, value FROM c
			ON CONFLICT (user_id) DO UPDATE SET group_name = excluded.group_name`,
		drop: `DELETE FROM ringlimit_members m USING c WHERE m.user_id = c.user_id`,
	},
	policyRulesTable: {
		put: `INSERT INTO ringlimit_policy_rules (policy, user_id, group_name, address, service, shadow, limits)
			SELECT policy, user_id, group_name, nullif(address_key, '')::cidr, service, shadow, value FROM c
			ON CONFLICT (policy, user_id, group_name, address_key, service, shadow) DO UPDATE SET limits = excluded.limits`,
		drop: `DELETE FROM ringlimit_policy_rules r USING c WHERE ` + samePolicyRule,
	},
	policiesTable: {
		put: `INSERT INTO ringlimit_policies (name, per, global)
			SELECT policy, split_part(value, ';', 1), value LIKE '%; global' FROM c
			ON CONFLICT (name) DO UPDATE SET per = excluded.per, global = excluded.global`,
		drop: `DELETE FROM ringlimit_policies p USING c WHERE p.name = c.policy`,
	},
}

// columns holds entries with distinct keys, as the arrays that one statement takes.
type columns struct {
	policies, users, groups, addresses, services, values []string
	shadows                                              []bool
}

func (c *columns) add(e rules.Entry) {
	c.policies = append(c.policies, cmp.Or(e.Policy, rules.DefaultPolicy))
	c.users, c.groups, c.services = append(c.users, e.User), append(c.groups, e.Group), append(c.services, e.Service)
	c.addresses = append(c.addresses, string(e.Address.AppendTo(nil)))
	c.shadows, c.values = append(c.shadows, e.Kind == rules.Shadow), append(c.values, e.Text())
}

func (c *columns) queue(statements *pgx.Batch, statement string) {
	const with = `WITH c AS (
		SELECT policy, user_id, group_name, coalesce(text(nullif(address, '')::cidr), '') AS address_key, service, shadow, value
		FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::boolean[], $7::text[])
			AS given (policy, user_id, group_name, address, service, shadow, value)) `
	if len(c.users) > 0 {
		statements.Queue(with+statement, c.policies, c.users, c.groups, c.addresses, c.services, c.shadows, c.values)
	}
}
