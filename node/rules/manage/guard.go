package manage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
)

// maxRemoved is the most rules, and the most profiles, that one command removes without FORCE.
const maxRemoved = 100

// ForceHint ends the error of a command that needs FORCE.
const ForceHint = "Add FORCE to go ahead"

var forceKeyword = command.Keyword{Name: "force", Option: force, Excludes: force}

// An updater is one of the ways in which live.Rules carries out a plan.
type updater func(context.Context, rules.Plan) error

// A guarded change can reach far beyond what its command names, so it needs FORCE to do harm.
type guarded struct {
	event    string
	plan     rules.Plan
	given    command.Option // with dryRun and force
	maxLines int            // of the difference
}

// carryOut makes a change and logs it. The warnings say why it needed FORCE, or would. The error is a reply.
func (m *manager) carryOut(c *command.Call, g guarded, update updater) (diff rules.Difference, warnings []string, err error) {
	g.plan = permitted(c.Credential, g.plan)
	abandoned, err := m.abandonedBy(g.plan)
	if err != nil {
		return diff, nil, refusal(err)
	}
	if len(abandoned) > 0 && g.given&dryRun == 0 && !c.Credential.Can(auth.Admin) {
		return diff, nil, onlyAnAdminMay(abandoned)
	}
	var logged rules.Difference
	checked := func(current *rules.Table) (rules.Batch, error) {
		change, err := g.plan(current)
		if err != nil {
			return nil, err
		}
		diff, logged = current.Describe(change, g.maxLines), current.Describe(change, live.MaxAuditEdits)
		warnings = slices.Clone(abandoned)
		if diff.RulesRemoved > maxRemoved {
			warnings = append(warnings, fmt.Sprintf("removes %d rules", diff.RulesRemoved))
		}
		if diff.ProfilesRemoved > maxRemoved {
			warnings = append(warnings, fmt.Sprintf("removes %d profiles", diff.ProfilesRemoved))
		}
		if len(warnings) > 0 && g.given&(dryRun|force) == 0 {
			return nil, fmt.Errorf("nothing was changed, as this %s. %s", strings.Join(warnings, "; and "), ForceHint)
		}
		return change, nil
	}
	if g.given&dryRun != 0 {
		_, err = checked(m.rules.Set().Stored)
	} else if err = update(m.ctx, checked); err == nil {
		m.audit(c, g.event, logged)
	}
	return diff, warnings, refusal(err)
}

// abandonedBy may read the whole cluster, so it tries the plan on the rules in force, before other writers have to wait.
func (m *manager) abandonedBy(plan rules.Plan) ([]string, error) {
	today := m.rules.Set().Stored
	change, err := plan(today)
	if err != nil {
		return nil, err
	}
	abandoned, err := m.counts.Abandoned(today, change)
	if err != nil {
		return []string{fmt.Sprintf("may abandon calendar counts, which could not be read (%v)", err)}, nil
	}
	return abandoned, nil
}
