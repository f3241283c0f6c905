package manage

import (
	"cmp"
	"strings"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/rules"
)

// permit refuses a change that has any entry beyond a credential's rights.
func permit(by *auth.Credential, change rules.Batch) (err error) {
	if by.Can(auth.Admin) {
		return nil
	}
	for e := range change.All() {
		switch e.Kind {
		case rules.Member, rules.UserProfile, rules.AccountProfile:
			err = by.Check(auth.Profiles)
		case rules.Enforced, rules.Shadow, rules.Override:
			err = by.CheckRules(cmp.Or(e.Policy, rules.DefaultPolicy))
		default:
			err = by.CheckRules("")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// permitted returns a plan that makes only what a credential may change.
func permitted[T any](by *auth.Credential, plan func(T) (rules.Batch, error)) func(T) (rules.Batch, error) {
	return func(current T) (rules.Batch, error) {
		change, err := plan(current)
		return change, cmp.Or(permit(by, change), err)
	}
}

// keepingCalendars leaves it to an admin to take a calendar limit from many subjects by a small edit.
func keepingCalendars(by *auth.Credential, plan editPlan) editPlan {
	return func(current *rules.Draft) (rules.Batch, error) {
		change, err := plan(current)
		if err != nil || by.Can(auth.Admin) {
			return change, err
		}
		if edit := current.Describe(change, 0).Abandoning; edit != "" {
			return nil, onlyAnAdminMay([]string{"may abandon calendar counts (" + edit + ")"})
		}
		return change, nil
	}
}

func onlyAnAdminMay(abandoned []string) error {
	return auth.Refusal("nothing was changed, as this " + strings.Join(abandoned, "; and ") + ". Only an admin may do that")
}
