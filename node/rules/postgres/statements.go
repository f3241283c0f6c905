package postgres

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
)

const newLimits = `DO UPDATE SET limits = excluded.limits, weight = excluded.weight`

// writes has each table's statements, which read the entries as the table c.
var writes = [tables]struct{ put, drop string }{
	rulesTable: {
		put: `INSERT INTO ringlimit_rules (user_id, group_name, service, shadow, limits, weight)
			SELECT user_id, group_name, service, shadow, parts[1], weight FROM c
			ON CONFLICT (user_id, group_name, service, shadow) ` + newLimits,
		drop: `DELETE FROM ringlimit_rules r USING c WHERE ` + sameRule,
	},
	membersTable: {
		put: `INSERT INTO ringlimit_members (user_id, group_name) SELECT user_id, value FROM c
			ON CONFLICT (user_id) DO UPDATE SET group_name = excluded.group_name`,
		drop: `DELETE FROM ringlimit_members m USING c WHERE m.user_id = c.user_id`,
	},
	policyRulesTable: {
		put: `INSERT INTO ringlimit_policy_rules (policy, user_id, group_name, address, service, shadow, limits, weight)
			SELECT policy, user_id, group_name, nullif(address_key, '')::cidr, service, shadow, parts[1], weight FROM c
			ON CONFLICT (policy, user_id, group_name, address_key, service, shadow) ` + newLimits,
		drop: `DELETE FROM ringlimit_policy_rules r USING c WHERE ` + samePolicyRule,
	},
	attributeRulesTable: {
		put: `INSERT INTO ringlimit_attribute_rules (policy, user_id, group_name, address, service, attributes, shadow, limits, weight)
			SELECT policy, user_id, group_name, address_key, service, attributes, shadow, parts[1], weight FROM c
			ON CONFLICT (policy, user_id, group_name, address, service, attributes, shadow) ` + newLimits,
		drop: `DELETE FROM ringlimit_attribute_rules r USING c WHERE ` + sameAttributeRule,
	},
	policiesTable: {
		put: `INSERT INTO ringlimit_policies (name, per, global, fair, prices)
			SELECT policy, parts[1], 'global' = ANY (parts[2:]), substring(value FROM '; fair (\w+)'),
				(string_to_array(value, '; price '))[2:] FROM c
			ON CONFLICT (name) DO UPDATE
				SET per = excluded.per, global = excluded.global, fair = excluded.fair, prices = excluded.prices`,
		drop: `DELETE FROM ringlimit_policies p USING c WHERE p.name = c.policy`,
	},
	profilesTable: {
		put: `INSERT INTO ringlimit_profiles (kind, name, attributes) SELECT kind, user_id, attributes FROM c
			ON CONFLICT (kind, name) DO UPDATE SET attributes = excluded.attributes`,
		drop: `DELETE FROM ringlimit_profiles p USING c WHERE (p.kind, p.name) = (c.kind, c.user_id)`,
	},
	namesTable: {
		put:  `INSERT INTO ringlimit_names (kind, name) SELECT kind, service FROM c ON CONFLICT DO NOTHING`,
		drop: `DELETE FROM ringlimit_names n USING c WHERE (n.kind, n.name) = (c.kind, c.service)`,
	},
}

// columns holds entries with distinct keys, as the arrays that one statement takes.
type columns struct {
	kinds, policies, users, groups, addresses, services, attributes, values []string
	shadows                                                                 []bool
	weights                                                                 []int
}

func (c *columns) add(e rules.Entry) {
	c.kinds, c.policies = append(c.kinds, kindNames[e.Kind]), append(c.policies, cmp.Or(e.Policy, rules.DefaultPolicy))
	c.users, c.groups, c.services = append(c.users, e.User), append(c.groups, e.Group), append(c.services, e.Service+e.Name)
	c.addresses, c.attributes = append(c.addresses, string(e.Address.AppendTo(nil))), append(c.attributes, jsonOf(e.With+e.Profile))
	c.shadows, c.values = append(c.shadows, e.Kind == rules.Shadow), append(c.values, e.Text())
	c.weights = append(c.weights, e.Weight)
}

func jsonOf(list attr.List) string {
	text, _ := json.Marshal(maps.Collect(list.All())) // cannot fail
	return string(text)
}

func (c *columns) queue(statements *pgx.Batch, statement string) {
	const with = `WITH c AS (
		SELECT kind, policy, user_id, group_name, coalesce(text(nullif(address, '')::cidr), '') AS address_key, service,
			attributes::jsonb, shadow, value, string_to_array(value, '; ') AS parts, nullif(weight, 0) AS weight
		FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::boolean[],
				$9::text[], $10::integer[])
			AS given (kind, policy, user_id, group_name, address, service, attributes, shadow, value, weight)) `
	if len(c.users) > 0 {
		statements.Queue(with+statement,
			c.kinds, c.policies, c.users, c.groups, c.addresses, c.services, c.attributes, c.shadows, c.values, c.weights)
	}
}
