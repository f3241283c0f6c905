package api

import (
	"cmp"
	"strconv"

	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules"
)

const (
	// maxCallBytes bounds the body of a check, a peek or a settle.
	maxCallBytes = 64 << 10
	// parsedBytes is the most memory that a byte of one takes to parse, as in a list of empty pairs.
	parsedBytes = 160
)

func (x *exchange) check() error { return x.answer(decide.Take) }
func (x *exchange) peek() error  { return x.answer(decide.Peek) }

func (x *exchange) answer(verb decide.Verb) error {
	x.call.verb = verb
	if err := readCall(x, &x.call); err != nil {
		return err
	}
	return x.decide(x.call.fill, func(result *decide.Result) { x.out = appendResult(x.out[:0], result) })
}

func (x *exchange) settle() error {
	var s settlement
	if err := readCall(x, &s); err != nil {
		return err
	}
	return x.decide(s.fill, func(result *decide.Result) {
		x.out = append(appendBool(x.out[:0], `{"settled":`, result.Allowed), '}')
	})
}

func readCall[T call | settlement](x *exchange, into *T) error {
	if err := x.readBody(maxCallBytes); err != nil {
		return err
	}
	if len(x.body) > keptBytes {
		if err := x.account.Reserve(len(x.body) * parsedBytes); err != nil {
			return err
		}
	}
	return parse(x.body, into)
}

func (x *exchange) decide(fill func(*decide.Request) error, read func(*decide.Result)) error {
	x.batch.SetAccount(x.account)
	x.batch.SetSender(x, x.credential)
	return x.batch.Decide(fill, read)
}

// appendResult is by hand, as reflection would cost more than the decision.
func appendResult(out []byte, result *decide.Result) []byte {
	out = appendBool(out, `{"allowed":`, result.Allowed)
	out = appendInt(out, `,"limit":`, result.Limit)
	out = appendRoom(out, result.Remaining, result.RetryMs, result.ResetMs)
	out = appendInt(out, `,"window_ms":`, result.WindowMs)
	out = append(out, `,"limits":[`...)
	for i, row := range result.Rows {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendString(append(out, `{"policy":`...), cmp.Or(row.Policy, rules.DefaultPolicy))
		out = appendString(append(out, `,"limit":`...), row.Limit.String())
		out = appendBool(out, `,"allowed":`, row.Allowed)
		out = appendRoom(out, row.Remaining, row.RetryMs, row.ResetMs)
		out = appendInt(out, `,"pair":`, int64(row.FromPair))
		out = append(appendString(append(out, `,"per":`...), row.Per.Text()), '}')
	}
	return append(out, "]}"...)
}

func appendRoom(out []byte, remaining, retryMs, resetMs int64) []byte {
	out = appendInt(out, `,"remaining":`, remaining)
	out = appendInt(out, `,"retry_after_ms":`, retryMs)
	return appendInt(out, `,"reset_after_ms":`, resetMs)
}

func appendInt(out []byte, before string, n int64) []byte {
	return strconv.AppendInt(append(out, before...), n, 10)
}

func appendBool(out []byte, before string, b bool) []byte {
	return strconv.AppendBool(append(out, before...), b)
}
