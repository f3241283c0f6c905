package postgres

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// A table is one of those that hold entries.
type table int

const (
	rulesTable table = iota
	membersTable
	policyRulesTable
	attributeRulesTable
	policiesTable
	profilesTable
	namesTable
	tables
)

const allTables = `ringlimit_rules, ringlimit_members, ringlimit_policies, ringlimit_policy_rules,
	ringlimit_attribute_rules, ringlimit_profiles, ringlimit_names`

// kindNames are those of rows. A shadow rule is a rule.
var kindNames = []string{
	rules.Enforced: "rule", rules.Member: "member", rules.Definition: "policy", rules.UserProfile: "user",
	rules.AccountProfile: "account", rules.DeclaredUnit: "unit", rules.StoredAttribute: "stored",
}

func tableOf(k rules.Key) table {
	switch {
	case k.Kind == rules.Member:
		return membersTable
	case k.Kind == rules.Definition:
		return policiesTable
	case k.Kind == rules.UserProfile || k.Kind == rules.AccountProfile:
		return profilesTable
	case k.Kind == rules.DeclaredUnit || k.Kind == rules.StoredAttribute:
		return namesTable
	case k.With != "":
		return attributeRulesTable
	case k.Policy != "" || k.Address.IsValid():
		return policyRulesTable
	}
	return rulesTable
}

// Both queries give rows. Policies and names are never among the changes.
const (
	ruleText  = `limits || coalesce('; weight ' || weight, '')`
	selectAll = `
		SELECT 'rule', 'default', user_id, group_name, '', service, shadow, '', ` + ruleText + ` FROM ringlimit_rules
		UNION ALL SELECT 'rule', policy, user_id, group_name, address_key, service, shadow, '', ` + ruleText + `
			FROM ringlimit_policy_rules
		UNION ALL SELECT 'rule', policy, user_id, group_name, address, service, shadow, attributes::text, ` + ruleText + `
			FROM ringlimit_attribute_rules
		UNION ALL SELECT 'member', 'default', user_id, '', '', '', false, '', group_name FROM ringlimit_members
		UNION ALL SELECT kind, 'default', name, '', '', '', false, '', attributes::text FROM ringlimit_profiles
		UNION ALL SELECT kind, 'default', '', '', '', name, false, '', '' FROM ringlimit_names
		UNION ALL SELECT 'policy', name, '', '', '', '', false, '', concat_ws('; ', per, CASE WHEN global THEN 'global' END,
			'fair ' || fair, 'price ' || nullif(array_to_string(prices, '; price '), '')) FROM ringlimit_policies`
	selectChanged = `
		SELECT coalesce(profile, CASE WHEN member THEN 'member' ELSE 'rule' END),
			policy, user_id, group_name, address_key, service, shadow, coalesce(attributes::text, ''), CASE
			WHEN profile IS NOT NULL THEN (SELECT p.attributes::text FROM ringlimit_profiles p
				WHERE (p.kind, p.name) = (c.profile, c.user_id))
			WHEN member THEN (SELECT m.group_name FROM ringlimit_members m WHERE m.user_id = c.user_id)
			WHEN attributes IS NOT NULL THEN (SELECT ` + ruleText + ` FROM ringlimit_attribute_rules r WHERE ` + sameAttributeRule + `)
			WHEN policy = 'default' AND address_key = '' THEN (SELECT ` + ruleText + ` FROM ringlimit_rules r WHERE ` + sameRule + `)
			ELSE (SELECT ` + ruleText + ` FROM ringlimit_policy_rules r WHERE ` + samePolicyRule + `) END
		FROM (SELECT DISTINCT profile, member, policy, user_id, group_name, address_key, service, shadow, attributes
			FROM ringlimit_changes WHERE revision > $1 AND revision <= $2) c`

	sameRule          = `(r.user_id, r.group_name, r.service, r.shadow) = (c.user_id, c.group_name, c.service, c.shadow)`
	samePolicyRule    = sameRule + ` AND (r.policy, r.address_key) = (c.policy, c.address_key)`
	sameAttributeRule = sameRule + ` AND (r.policy, r.address, r.attributes) = (c.policy, c.address_key, c.attributes)`
)

// A row is an entry as the database gives it. A declared name is in the place of the service.
type row struct {
	kind, policy, user, group, address, service string
	shadow                                      bool
	with                                        string  // as JSON, or empty
	value                                       *string // the entry's Text, or a profile as JSON; nil if deleted
}

func (r *row) targets() []any {
	return []any{&r.kind, &r.policy, &r.user, &r.group, &r.address, &r.service, &r.shadow, &r.with, &r.value}
}

func (r *row) entry() (e rules.Entry, err error) {
	if e.Key, err = r.key(); err != nil {
		// No rule can have this name, so the row is not taken for the one that has the rest of its key.
		e.Policy, e.Deleted = fmt.Sprintf("%.64s, %.64s", r.policy, r.address+r.with), r.value == nil
		return e, err
	}
	switch {
	case r.value == nil:
		e.Deleted = true
	case tableOf(e.Key) == profilesTable:
		e.Profile, err = listOfJSON(*r.value)
	default:
		err = e.SetText(*r.value)
	}
	return e, cmp.Or(err, e.Validate())
}

func (r *row) key() (k rules.Key, err error) {
	kind := slices.Index(kindNames, r.kind)
	if kind < 0 || r.kind == "" {
		return k, fmt.Errorf("there is no kind %.40q", r.kind)
	}
	k = rules.Key{Kind: rules.Kind(kind), User: r.user, Group: r.group, Service: r.service}
	if r.shadow {
		k.Kind = rules.Shadow
	}
	if tableOf(k) == namesTable {
		k.Name, k.Service = r.service, ""
	}
	if k.Policy, err = rules.ParsePolicyName(r.policy); err == nil && r.address != "" {
		k.Address, err = rules.ParseRange(r.address)
	}
	if err == nil && r.with != "" {
		k.With, err = listOfJSON(r.with)
	}
	return k, err
}

// A jsonValue is a string, or the text of a number.
type jsonValue string

func (v *jsonValue) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(v))
	}
	return json.Unmarshal(data, (*json.Number)(v))
}

func listOfJSON(text string) (list attr.List, err error) {
	var values map[string]jsonValue
	err = json.Unmarshal([]byte(text), &values)
	for name, value := range values {
		var bad error
		list, bad = list.Add(name, string(value))
		err = cmp.Or(err, bad)
	}
	return list, err
}
