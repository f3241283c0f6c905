package limits

import (
	"cmp"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxTexts is more limits than a service's callers meet. Past it, all their texts are forgotten.
const maxTexts = 256

// A replyWriter keeps what spares the next reply some work.
type replyWriter struct {
	decisions decisionWriter
	texts     map[limit.Limit]string
}

func answer(c *command.Call) error {
	b := batchOf(c)
	result, err := b.decide(c)
	if err == nil {
		c.Out = b.replies.decisions.append(c.Out, &result.Decision, 6)
	}
	return err
}

func answerFound(c *command.Call) error {
	result, err := batchOf(c).decide(c)
	if err == nil {
		c.Bool(result.Allowed)
	}
	return err
}

func answerInDetail(c *command.Call) error  { return answerWithRows(c, false) }
func answerVerbosely(c *command.Call) error { return answerWithRows(c, true) }

func answerWithRows(c *command.Call, verbose bool) error {
	b := batchOf(c)
	result, err := b.decide(c)
	if err != nil {
		return err
	}
	c.Out = b.replies.decisions.append(c.Out, &result.Decision, 7)
	c.Array(len(result.Rows))
	for _, row := range result.Rows {
		b.replies.appendRow(&c.Reply, row, verbose)
	}
	return nil
}

func (w *replyWriter) appendRow(out *command.Reply, row decide.Row, verbose bool) {
	policy := cmp.Or(row.Policy, rules.DefaultPolicy)
	if verbose {
		out.Array(8)
		out.Simple(policy)
		out.Simple(w.textOf(row.Limit))
	} else {
		out.Array(6)
		out.Texts(policy, w.textOf(row.Limit))
	}
	out.Bool(row.Allowed)
	out.Int(row.Remaining)
	out.Int(row.RetryMs)
	out.Int(row.ResetMs)
	if verbose {
		out.Int(int64(row.FromPair))
		out.Simple(row.Per.Text())
	}
}

func (w *replyWriter) textOf(l limit.Limit) string {
	text, ok := w.texts[l]
	if !ok {
		if w.texts == nil || len(w.texts) == maxTexts {
			w.texts = map[limit.Limit]string{}
		}
		text = l.String()
		w.texts[l] = text
	}
	return text
}
