package httplimit

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const defaultPolicy = "default"

// The SDKs of model APIs read the last two. Without them, some sleep for a Retry-After of days.
const (
	retryHeader       = "Retry-After"
	retryMsHeader     = "Retry-After-Ms"
	shouldRetryHeader = "X-Should-Retry"
	maxRetryWait      = time.Minute // that a client is told to sit out
)

// headerKeys are in net/http's canonical letter case, so that Header.Get finds them.
var headerKeys = [...]string{"Ratelimit", "Ratelimit-Policy", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}

// SetHeaders lists each limit that applied in RateLimit and RateLimit-Policy, and gives the one that binds most in the
// X-RateLimit trio. On a refusal it says whether and when to retry. Times are from now, and rounded up.
func (v *Verdict) SetHeaders(h http.Header) {
	if !v.Allowed {
		v.setRetry(h)
	}
	rows := v.limits()
	if len(rows) == 0 {
		return
	}
	// All five values are cut from one string.
	var ends [len(headerKeys)]int
	text := v.appendList(make([]byte, 0, 256), rows, appendState)
	ends[0] = len(text)
	text = v.appendList(text, rows, appendPolicy)
	ends[1] = len(text)
	for i, n := range [...]int64{v.Limit, v.Remaining, seconds(v.ResetAfter)} {
		text = strconv.AppendInt(text, n, 10)
		ends[2+i] = len(text)
	}
	all, values, start := string(text), make([]string, len(headerKeys)), 0
	for i, key := range headerKeys {
		values[i], start = all[start:ends[i]], ends[i]
		h[key] = values[i : i+1 : i+1]
	}
}

func (v *Verdict) setRetry(h http.Header) {
	wait := v.wait()
	if wait > 0 {
		texts := []string{strconv.FormatInt(seconds(wait), 10), strconv.FormatInt(wait.Milliseconds(), 10)}
		h[retryHeader], h[retryMsHeader] = texts[:1:1], texts[1:]
	}
	if wait > maxRetryWait || v.RetryAfter == client.Never || v.Status() == http.StatusBadRequest {
		h[shouldRetryHeader] = []string{"false"}
	}
}

// IsOwnHeader reports whether a header is one that a Verdict sets.
func IsOwnHeader(name string) bool {
	name = http.CanonicalHeaderKey(name)
	return slices.Contains(headerKeys[:], name) || name == retryHeader || name == retryMsHeader || name == shouldRetryHeader
}

// limits has a row for each limit but the soft ones, for which a client need not slow down. Of several counts under
// one limit, such as a key's and its address's, it keeps the tightest.
func (v *Verdict) limits() []client.Row {
	rows := v.Rows()
	if len(rows) == 0 && v.Window > 0 { // a Result without detail
		return []client.Row{{
			Policy: defaultPolicy, Limit: limit.Limit{Max: v.Limit, WindowMs: uint32(v.Window.Milliseconds())}, Allowed: v.Allowed,
			Capacity: v.Limit, Remaining: v.Remaining, RetryAfter: v.RetryAfter, ResetAfter: v.ResetAfter, Window: v.Window,
		}}
	}
	if len(rows) == 0 || len(rows) == 1 && !rows[0].Limit.Soft {
		return rows
	}
	distinct := make([]client.Row, 0, len(rows))
	for _, row := range rows {
		if row.Limit.Soft {
			continue
		}
		i := slices.IndexFunc(distinct, func(other client.Row) bool { return other.Policy == row.Policy && other.Text == row.Text })
		if i < 0 {
			distinct = append(distinct, row)
		} else if rowSlack(&row) < rowSlack(&distinct[i]) {
			distinct[i] = row
		}
	}
	return distinct
}

func (v *Verdict) appendList(text []byte, rows []client.Row, parameters func([]byte, *client.Row) []byte) []byte {
	for i := range rows {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = append(v.appendName(append(text, '"'), rows, i), '"')
		text = parameters(text, &rows[i])
	}
	return text
}

// appendName names a limit by its policy, or by the service in the default policy. Where a policy has several, or
// the limit has a unit, its text follows. It keeps to the characters that a structured field's string holds without escapes.
func (v *Verdict) appendName(text []byte, rows []client.Row, i int) []byte {
	name := rows[i].Policy
	if name == defaultPolicy {
		name = v.Service
	}
	for j := range rows {
		if j != i && rows[j].Policy == rows[i].Policy || rows[i].Limit.Unit != (limit.Unit{}) {
			name += " " + rows[i].Text
			break
		}
	}
	for _, r := range name {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			r = '_'
		}
		text = append(text, byte(r))
	}
	return text
}

func appendState(text []byte, row *client.Row) []byte {
	text = strconv.AppendInt(append(text, ";r="...), row.Remaining, 10)
	if row.Limit.HoldsPlaces() || isTotal(row) {
		return text
	}
	more := row.ResetAfter // the store does not say when the oldest hit expires, but it is no later than this
	if !row.Allowed && row.RetryAfter > 0 {
		more = row.RetryAfter
	}
	return strconv.AppendInt(append(text, ";t="...), seconds(more), 10)
}

func appendPolicy(text []byte, row *client.Row) []byte {
	text = strconv.AppendInt(append(text, ";q="...), row.Capacity, 10)
	if row.Limit.HoldsPlaces() {
		return append(text, `;qu="concurrent-requests"`...)
	} else if isTotal(row) {
		return text
	}
	return strconv.AppendInt(append(text, ";w="...), max(1, seconds(row.Window)), 10)
}

// seconds rounds up, and gives -1 for [client.Never].
func seconds(d time.Duration) int64 {
	if d == client.Never {
		return -1
	}
	return int64((d + time.Second - 1) / time.Second)
}
