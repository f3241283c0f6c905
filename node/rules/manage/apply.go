package manage

import (
	"fmt"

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
	file, err := decodeUpload(m.uploads.take(string(c.Args[2])), string(c.Args[3]))
	if err != nil {
		return refusal(err)
	}
	file.HasGroups = file.HasGroups || m.rules.Health().Source == live.File // a followed file is the whole of them
	var lines []string
	plan := func(current *rules.Table) (rules.Batch, error) {
		return changeFor(file, current, m.rules.Set().Stored)
	}
	g := guarded{event: "rules applied", plan: plan, given: o.Seen, maxLines: maxDiffLines}
	diff, warnings, err := m.carryOut(c, g, m.rules.Replace)
	if n := m.rules.Set().Stored.Count(rules.Member); n > 0 && !file.HasGroups {
		lines = append(lines, fmt.Sprintf(`the file has no groups, so memberships stay (%d); "groups: {}" clears them`, n))
	}
	lines = append(lines, diff.Lines...)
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
	up, data := m.uploads.find(string(c.Args[2]))
	if up == nil {
		return refusal(errUploadLost)
	}
	if up.trial.Load() == nil {
		file, err := decodeUpload(data, string(c.Args[3]))
		if err != nil {
			return refusal(err)
		}
		today := m.rules.Set()
		change, err := changeFor(file, today.Stored, today.Stored)
		if err != nil {
			return refusal(err)
		}
		up.trial.Store(support.Propose(today, change))
	}
	impact, err := m.counts.Impact(up.trial.Load(), at)
	support.ReplyJSON(c, impact)
	return err
}

// changeFor returns what makes the source say what a file does. The source may have lost the rules that are in force.
func changeFor(file *rulefile.File, source, inForce *rules.Table) (rules.Batch, error) {
	change := source.Diff(file.Table, rules.Definition, rules.Enforced, rules.Shadow)
	if n, _ := file.Table.OutOfReach(); n > 0 {
		for e := range change.All() {
			if err := e.CheckReach(); err != nil && !e.Deleted {
				return nil, err
			}
		}
	}
	if file.HasGroups {
		return rules.Append(change, source.Diff(file.Table, rules.Member)), nil
	}
	return rules.Append(change, source.Diff(inForce, rules.Member)), nil
}
