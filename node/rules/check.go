package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxWithBytes bounds the record's subject of a rule that has a With, so that a look-up can spell it on its stack.
const maxWithBytes = 1024

// maxDeclared bounds the units, and the stored attributes, which each call goes through.
const maxDeclared = 256

// fixedAttributes come from the call alone, or from a membership.
var fixedAttributes = []string{attr.User, attr.Service, attr.Address, attr.Subnet, attr.Group}

// Validate says why an entry cannot be stored in any table.
func (e Entry) Validate() error {
	switch {
	case max(len(e.User), len(e.Group), len(e.Service), len(e.MemberOf)) > ringbuf.MaxNameBytes:
		return fmt.Errorf("a user, group or service has at most %d bytes", ringbuf.MaxNameBytes)
	case e.User != "" && e.Group != "":
		return errors.New("a rule names a user or a group, not both")
	case e.Address.IsValid() && e.User+e.Group != "":
		return errors.New("a rule names a user, a group or an address, and only one of them")
	case e.Address != canonicalRange(e.Address):
		return errors.New("the address is not in its plain form")
	case e.Policy != "" && !isPolicyName(e.Policy):
		return errPolicyName
	case e.Kind < ruleKinds:
		return cmp.Or(e.checkConditions(), limit.Check(e.Limits), e.checkWeight())
	case e.Kind == Member && (!e.namesOnlyAUser() || e.MemberOf == "" && !e.Deleted):
		return errors.New("a membership needs a user and a group")
	case e.Kind == Definition:
		return e.checkDefinition()
	case e.Kind.isProfile():
		return e.checkProfile()
	case e.Kind.isDeclaration():
		return e.checkDeclaration()
	}
	return nil
}

func (k Key) namesOnlyAUser() bool { return k.User != "" && k == Key{Kind: k.Kind, User: k.User} }

func (k Key) checkConditions() error {
	if k.User == "*" || k.Group == "*" || k.Service == "*" {
		return errors.New("* is not a wildcard: leave the field out to match everything")
	}
	if k.Name != "" {
		return errors.New("a rule declares no name")
	}
	if k.With == "" {
		return nil
	}
	if len(k.subject()) > maxWithBytes {
		return fmt.Errorf("the names and values that a rule matches can take about %d bytes together", maxWithBytes)
	}
	given := map[string]bool{
		attr.User: k.User != "", attr.Group: k.Group != "", attr.Service: k.Service != "", attr.Address: k.Address.IsValid(),
	}
	for name, value := range k.With.All() {
		if given[name] {
			return fmt.Errorf("the rule gives its %s twice", name)
		}
		if name == attr.Address || (name == attr.Service || name == attr.Group) && !isPrefix(value) {
			return fmt.Errorf("give the rule's %s beside with, not in it", name)
		}
	}
	return k.With.Check()
}

func (e Entry) checkDefinition() error {
	switch {
	case e.Key != Key{Kind: Definition, Policy: e.Policy}, e.Policy == "" && e.Per != attr.DefaultPer && !e.Deleted:
		return errors.New("the policy default always exists, and is per user and service")
	case len(e.Text()) > math.MaxUint16:
		return errors.New("a policy's prices can take about 64 KB")
	}
	return cmp.Or(e.checkFair(), checkPrices(e.Prices))
}

func (e Entry) checkProfile() error {
	if !e.namesOnlyAUser() || e.Profile == "" && !e.Deleted {
		return errors.New("a profile needs a name and an attribute")
	}
	for name := range e.Profile.All() {
		if slices.Contains(fixedAttributes, name) || name == attr.Account && e.Kind == AccountProfile {
			return fmt.Errorf("this profile cannot set the %s", name)
		}
	}
	return e.Profile.Check()
}

func (e Entry) checkDeclaration() error {
	switch {
	case e.Key != Key{Kind: e.Kind, Name: e.Name}:
		return errors.New("a declaration has only a name")
	case e.Kind == DeclaredUnit:
		return checkUnit(e.Name)
	case slices.Contains(fixedAttributes, e.Name):
		return fmt.Errorf("%s cannot be stored, as no profile can set it", e.Name)
	}
	return checkAttribute(e.Name)
}

func checkUnit(name string) error {
	if err := limit.CheckUnitName(name); err != nil {
		return fmt.Errorf("the unit %.40q %w", name, err)
	}
	return nil
}

func checkAttribute(name string) error {
	lower, err := attr.ParseName(name)
	if err == nil && lower != name {
		return fmt.Errorf("write the attribute %s in lower case", name)
	}
	return err
}

var errSharedLockout = errors.New("a count that all callers share cannot have a lockout, as one caller would lock out all")

// Check says why the policies cannot all be enforced as they are written.
func (t *Table) Check() error {
	definitions := append(t.Policies(), t.Definition(""))
	if len(definitions) > MaxPolicies {
		return ErrTooManyPolicies
	}
	for _, e := range definitions {
		if err := cmp.Or(t.checkPolicy(e, t.usage(e.Policy)), t.checkShares(e.Policy)); err != nil {
			return inPolicy(e.Policy, err)
		}
	}
	return nil
}

func inPolicy(policy string, err error) error {
	if err == nil || policy == "" {
		return err
	}
	return fmt.Errorf("policy %s: %w", policy, err)
}

// checkPolicy says why some rules cannot be those of a policy.
func (t *Table) checkPolicy(definition Entry, u *usage) error {
	switch {
	case definition.Per.Shared() && u.has(hasLockout):
		return errSharedLockout
	case definition.Fair == "" && u.has(hasWeight):
		return errors.New("a rule can have a weight only if its policy is fair")
	}
	return t.checkDeclared(unitsOf(definition, u, Enforced, Shadow))
}

func (t *Table) checkDeclared(units []string) error {
	for _, unit := range units {
		if t.usage("").traits[trait{isDeclared, DeclaredUnit, unit}] == 0 {
			return fmt.Errorf("the unit %s is not declared in units", unit)
		}
	}
	return nil
}

// Admit says why a valid entry, or a deletion, cannot be written to this table.
func (t *Table) Admit(e Entry) error {
	draft := t.Draft()
	if err := draft.Admit(e); err != nil {
		return err
	}
	draft.Add(BatchOf(e))
	return draft.Check()
}

// Admit is Table.Admit, but for what Check finds.
func (d *Draft) Admit(e Entry) error {
	t := d.table
	exists := e.Policy == "" || t.usage(e.Policy).definition != nil
	switch {
	case e.Kind == DeclaredUnit && e.Deleted:
		return t.checkUnused(e.Name)
	case e.Kind.isDeclaration() && !e.Deleted && t.Count(e.Kind) >= maxDeclared && !slices.Contains(t.Declared(e.Kind), e.Name):
		return fmt.Errorf("there can be at most %d units, and as many stored attributes", maxDeclared)
	case e.Kind >= ruleKinds && (e.Kind != Definition || e.Deleted), e.Deleted && !exists:
		return nil
	case e.Kind == Definition && !exists && len(t.Policies())+1 >= MaxPolicies:
		return ErrTooManyPolicies
	case e.Kind == Definition && !exists:
		return inPolicy(e.Policy, t.checkPolicy(e, &unused)) // it starts without the rules that a split may have left
	case e.Kind == Definition:
		return inPolicy(e.Policy, t.checkPolicy(e, t.usage(e.Policy)))
	case !exists:
		return fmt.Errorf("there is no policy %s", e.Policy)
	}
	alone := usage{traits: map[trait]int64{}}
	alone.addLimits(Enforced, e.Limits, e.Weight, 1)
	definition := t.Definition(e.Policy)
	definition.Prices = nil
	return inPolicy(e.Policy, cmp.Or(t.checkPolicy(definition, &alone), d.checkTwin(e, definition.Per)))
}

// checkTwin refuses a new rule that the table has in its other spelling, as one of them would never apply.
func (d *Draft) checkTwin(e Entry, per attr.Per) error {
	twin, name := e.Key, userAttribute(per)
	if twin.User != "" && twin.With.Get(name) != "" && !e.Deleted {
		return fmt.Errorf("the rule gives its %s twice, as user means that here", name)
	}
	if twin.User != "" {
		twin.User, twin.With = "", twin.With.Put(name, twin.User)
	} else {
		twin.User, twin.With = twin.With.Get(name), twin.With.Without(name)
	}
	if twin == e.Key || e.Deleted || isPrefix(twin.User+e.User) || twin.Group != "" || twin.Address.IsValid() {
		return nil
	}
	_, isOld := d.Get(e.Key)
	if _, exists := d.Get(twin); exists && !isOld {
		return fmt.Errorf("[%s] matches the same calls; change that one", twin)
	}
	return nil
}

func (t *Table) checkUnused(unit string) error {
	for _, e := range append(t.Policies(), t.Definition("")) {
		if slices.Contains(unitsOf(e, t.usage(e.Policy), Enforced, Shadow), unit) {
			return fmt.Errorf("policy %s uses the unit %s", cmp.Or(e.Policy, DefaultPolicy), unit)
		}
	}
	return nil
}
