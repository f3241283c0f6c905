package manage

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/support"
)

const maxDiffLines = 10_000

// WarningMark starts a line of APPLY's reply that says why the change needs FORCE.
const WarningMark = "! "

var applyKeywords = command.Keywords{{Name: "dryrun", Option: dryRun, Excludes: dryRun}, forceKeyword}

// apply puts an upload in the place of all the rules. It replies with the lines of the difference, any warnings, and
// a summary.
func (m *manager) apply(c *command.Call) error {
	o := command.Options{Args: c.Args[4:]}
	for o.More() {
		if _, err := o.Next(applyKeywords); err != nil {
			return err
		}
	}
	data, err := m.uploads.Take(string(c.Args[2]), string(c.Args[3]))
	if err != nil {
		return err
	}
	file, err := decodeUpload(data)
	if err != nil {
		return refusal(err)
	}
	if m.rules.Health().Source == live.File { // a followed file is the whole of them
		file.Omitted = rulefile.Omitted{}
	}
	plan := func(current *rules.Table) (rules.Batch, error) {
		return changeFor(file, current, m.rules.Set().Stored)
	}
	g := guarded{event: "rules applied", plan: plan, given: o.Seen, maxLines: maxDiffLines}
	diff, warnings, err := m.carryOut(c, g, m.rules.Replace)
	lines := append(describeKept(file.Omitted, m.rules.Set().Stored), diff.Lines...)
	for _, warning := range warnings {
		lines = append(lines, WarningMark+warning)
	}
	replyTexts(c, append(lines, diff.Summary))
	return err
}

// impact replies with whom an upload would deny in the partitions at a cursor.
func (m *manager) impact(c *command.Call) error {
	at, err := support.ParseCursor(c.Args[4])
	if err != nil {
		return err
	}
	data, trial, err := m.uploads.Find(string(c.Args[2]), string(c.Args[3]))
	if err != nil {
		return err
	}
	if err := c.Credential.Check(auth.Read); err != nil { // the reply names users
		return err
	}
	if trial.Load() == nil {
		file, err := decodeUpload(data)
		if err != nil {
			return refusal(err)
		}
		today := m.rules.Set()
		change, err := changeFor(file, today.Stored, today.Stored)
		if err != nil {
			return refusal(err)
		}
		trial.Store(support.Propose(today, change))
	}
	impact, err := m.counts.Impact(trial.Load(), at)
	support.ReplyJSON(c, impact)
	return err
}

func describeKept(omitted rulefile.Omitted, t *rules.Table) (lines []string) {
	if n := t.Count(rules.Member); n > 0 && omitted.Groups {
		lines = append(lines, fmt.Sprintf(`the file has no groups, so memberships stay (%d); "groups: {}" clears them`, n))
	}
	if n := t.Count(rules.UserProfile) + t.Count(rules.AccountProfile); n > 0 && omitted.Profiles {
		lines = append(lines, fmt.Sprintf(`the file has no profiles, so they stay (%d); "profiles: {}" clears them`, n))
	}
	for _, policy := range omitted.RulesOf {
		lines = append(lines, fmt.Sprintf(`policy %s has no rules key, so its rules stay; "rules: []" clears them`, policy))
	}
	return lines
}

// changeFor returns what makes the source say what a file does. What the file omits comes from the rules in force, as
// the source may have lost them.
func changeFor(file *rulefile.File, source, inForce *rules.Table) (rules.Batch, error) {
	from := func(omitted bool) *rules.Table {
		if omitted {
			return inForce
		}
		return file.Table
	}
	// A new policy starts without the rules that a split may have left under its name.
	kept := slices.DeleteFunc(slices.Clone(file.Omitted.RulesOf), func(policy string) bool {
		_, exists := inForce.Get(rules.Key{Kind: rules.Definition, Policy: policy})
		return !exists
	})
	isKept := func(policy string) bool { return slices.Contains(kept, policy) }
	change := source.DiffRules(file.Table, func(policy string) bool { return !isKept(policy) })
	if n, _ := file.Table.OutOfReach(); n > 0 {
		for e := range change.All() {
			if err := e.CheckReach(); err != nil && !e.Deleted {
				return nil, err
			}
		}
	}
	change = rules.Append(change, source.Diff(file.Table, rules.DeclaredUnit, rules.StoredAttribute, rules.Definition))
	change = rules.Append(change, source.DiffRules(inForce, isKept))
	if len(kept) > 0 {
		next, _ := source.With(change)
		if err := next.Check(); err != nil {
			return nil, fmt.Errorf("the rules that would stay do not fit the file: %w", err)
		}
	}
	change = rules.Append(change, source.Diff(from(file.Omitted.Groups), rules.Member))
	return rules.Append(change, source.Diff(from(file.Omitted.Profiles), rules.UserProfile, rules.AccountProfile)), nil
}
