package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/backup"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
)

// A transfer counts what a backup or a restore has done, and shows that on a terminal.
type transfer struct {
	Counts  int       `json:"counts"`             // with values; one that changed meanwhile may be counted twice
	Rules   string    `json:"rules"`              // what became of them
	MayLack scan.Gaps `json:"may_lack,omitempty"` // as the backup found
	Skipped *skipped  `json:"skipped,omitempty"`  // by a restore

	verb     string
	progress *progress
}

type skipped struct {
	Expired    int      `json:"expired"`
	Reset      int      `json:"reset"` // or deleted
	ResetNames []string `json:"reset_names,omitempty"`
}

func newTransfer(in *invocation, verb string) *transfer {
	return &transfer{verb: verb, progress: newProgress(in)}
}

func (t *transfer) add(partition int, piece []byte) {
	t.Counts += backup.Counts(piece)
	t.progress.show("%d%%, %d counts", 100*partition/ring.Partitions, t.Counts)
}

// skip takes the reply to RATELIMIT.BACKUP WRITE.
func (t *transfer) skip(reply replyRow) {
	expired, reset := int(reply.number(0)), int(reply.number(1))
	t.Counts -= expired + reset
	t.Skipped.Expired += expired
	t.Skipped.Reset += reset
	names := slices.Concat(t.Skipped.ResetNames, textsOf(reply[2]))
	t.Skipped.ResetNames = names[:min(len(names), backup.MaxNames)]
}

func (t *transfer) summary(output jsonFlag) string {
	t.progress.clear()
	return output.format(t)
}

func (t *transfer) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %d counts and values. Rules: %s.\n", t.verb, t.Counts, t.Rules)
	if t.Skipped == nil {
		return text.String()
	}
	for _, gap := range t.MayLack {
		fmt.Fprintf(&text, "When the backup was taken, %s.\n", gap)
	}
	if t.Skipped.Expired > 0 {
		fmt.Fprintf(&text, "Skipped %d that expired since the backup.\n", t.Skipped.Expired)
	}
	if t.Skipped.Reset > 0 {
		fmt.Fprintf(&text, "Skipped %d that this cluster reset or deleted since the backup, such as:\n  %s\n",
			t.Skipped.Reset, strings.Join(t.Skipped.ResetNames, "\n  "))
	}
	return text.String()
}
