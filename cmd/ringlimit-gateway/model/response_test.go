package model

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// An exchange is a request, and the messages that answer it.
type exchange struct {
	path, request string
	messages      []string
	want          Usage
}

const (
	streamed   = `{"stream":true}`
	chatText   = `{"choices":[{"delta":{"content":"\"usage\":{}é"},"finish_reason":null}],"usage":null}` // 3 tokens
	chatUsage  = `{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"prompt_tokens_details":{"cached_tokens":30}}}`
	chatFinish = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
	started    = `{"type":"message_start","message":{"content":[],"usage":{"input_tokens":60,"cache_creation_input_tokens":10,` +
		`"cache_read_input_tokens":30,"output_tokens":1}}}`
	anthropicText = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"hi"}}`
	overloaded    = `{"type":"error","error":{"type":"overloaded_error"}}`
)

var (
	usual      = Usage{Input: 70, Cached: 30, Output: 20}
	chatStream = exchange{chatPath, streamed, []string{chatText, chatText, chatFinish, chatUsage, "[DONE]"}, usual}
	gemini     = exchange{geminiPath, `{}`, []string{
		`{"candidates":[{"content":{"parts":[{"text":"hi"}]}}],"usageMetadata":{"promptTokenCount":90}}`,
		`{"usageMetadata":{"promptTokenCount":95,"toolUsePromptTokenCount":5,"cachedContentTokenCount":30,` +
			`"candidatesTokenCount":12,"thoughtsTokenCount":8},"candidates":[{"content":{"parts":[{"text":"ho"}]}}]}`,
		`{"usageMetadata":{"trafficType":"ON_DEMAND"}}`,
	}, usual}
)

var streams = []exchange{
	chatStream,
	gemini,
	{chatPath, `{"stream":true,"stream_options":{"include_usage":true}}`, chatStream.messages, usual},
	{chatPath, streamed, []string{chatText, `{"choices":[{"index":0}],"usage":{"prompt_tokens":0,"completion_tokens":0}}`}, Usage{}},
	{chatPath, streamed, []string{chatText, chatText, "[DONE]"}, Usage{Input: 1, Output: 6}},
	{chatPath, streamed, []string{
		`{"usage":null,"choices":[{"delta":{"content":"12345678"}}]}`, `{"delta":"delta\":1"}`,
		`{"choices":[{"delta":{"content":"1234"}},{"delta":{"content":"1234"}}]}`,
	}, Usage{Input: 1, Output: 6}},
	{chatPath, streamed, []string{`{"usage":{"prompt_tokens":4,"completion_tokens":9},"choices":[{"index":0,"delta":{}}]}`}, Usage{4, 0, 9}},
	{chatPath, streamed, []string{`{"error":{"code":502},"choices":[{"delta":{"content":""}}]}`}, Usage{}},
	{"/v1/responses", streamed, []string{
		`{"type":"response.created","response":{"error":null,"usage":null}}`, `{"type":"response.output_text.delta","delta":"hi"}`,
		`{"type":"response.completed","response":{"output":[{"text":"hi"}],"usage":{"input_tokens":100,` +
			`"input_tokens_details":{"cached_tokens":30},"output_tokens":20},"metadata":{"usage":{"output_tokens":0}}}}`,
	}, usual},
	{"/v1/messages", streamed, []string{
		started, anthropicText, `{"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":20}}`,
	}, usual},
	{"/v1/messages", streamed, []string{started, anthropicText, anthropicText, overloaded}, Usage{Input: 70, Cached: 30, Output: 3}},
	{"/v1/messages", streamed, []string{started, overloaded}, Usage{}},
}

var documents = []exchange{
	{geminiPath, `{}`, []string{"[" + strings.Join(gemini.messages, ",\r\n") + "]"}, usual},
	{chatPath, `{}`, []string{chatUsage}, usual},
	{"/v1/embeddings", `{}`, []string{`{"data":[{"embedding":[0.5,1]}],"usage":{"prompt_tokens":8}}`}, Usage{Input: 8}},
	{"/v1/messages", `{}`, []string{`{"usage":{"input_tokens":5,"output_tokens":7,"iterations":[{"input_tokens":1}]},` +
		`"content":[{"text":"hi"},{"input":{"usage":{"output_tokens":0}}}]}`}, Usage{Input: 5, Output: 7}},
	{"/v1/messages/count_tokens", `{}`, []string{`{"input_tokens":5}`}, Usage{}},
	{"/v1/audio/speech", `{}`, []string{"ID3\x00"}, Usage{}},
	{"/v1/responses/r1", ``, []string{chatUsage}, Usage{}},
	{"/v1/responses", `{"background":true}`, []string{`{"status":"queued","usage":null}`}, Usage{Input: 1, Output: routeMax}},
	{chatPath, `{}`, []string{"\x1b\x03"}, Usage{Input: 1, Output: routeMax}},
}

func asEvents(messages []string, newline string) (text string) {
	for _, m := range messages {
		m = strings.Replace(m, `,"usage"`, newline+`data:,"usage"`, 1)
		text += ": ping" + newline + newline + "event: e" + newline + "data: " + m + newline + newline
	}
	return text
}

var eventStream = http.Header{"Content-Type": {"text/event-stream; charset=utf-8"}}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// begin sends e's request to an upstream that answers with body, which it closes on being cancelled.
func (e exchange) begin(ctx context.Context, t testing.TB, m *Meter, h http.Header, body io.ReadCloser) (*Call, io.ReadCloser) {
	r := post(e.path, e.request).WithContext(ctx)
	c := open(t, m, r)
	c.Upstream = roundTripper(func(r *http.Request) (*http.Response, error) {
		context.AfterFunc(r.Context(), func() { body.Close() })
		return &http.Response{StatusCode: http.StatusOK, Header: h.Clone(), Body: body}, nil
	})
	answer, _ := c.RoundTrip(r) //nolint:bodyclose // it is the result
	return c, answer.Body
}

// relay gives what the client gets of a body that comes in pieces, and its cost.
func (e exchange) relay(t testing.TB, h http.Header, pieces ...string) (string, Usage) {
	var readers []io.Reader
	for _, piece := range pieces {
		readers = append(readers, strings.NewReader(piece))
	}
	const memory = 2 << 20
	m := NewMeter(memory)
	c, body := e.begin(context.Background(), t, m, h, io.NopCloser(iotest.DataErrReader(io.MultiReader(readers...))))
	got, _ := io.ReadAll(body)
	body.Close()
	c.Close()
	requests, responses := m.requests.Claim(), m.responses.Claim()
	if whole := int(memory/2) + freeBytes + 1; !requests.Cover(whole) || !responses.Cover(whole) {
		t.Error("memory was not given back")
	}
	used, _ := c.Usage()
	return string(got), used
}

// splits yields text cut in two at each byte, cut at every byte, and cut at random.
func splits(text string) (all [][]string) {
	var single []string
	for i := range len(text) {
		all, single = append(all, []string{text[:i], text[i:]}), append(single, text[i:i+1])
	}
	random := rand.New(rand.NewPCG(1, uint64(len(text))))
	for range 20 {
		var pieces []string
		for rest := text; rest != ""; {
			n := min(1+random.IntN(40), len(rest))
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		all = append(all, pieces)
	}
	return append(all, single)
}

func (e exchange) check(t *testing.T, h http.Header, sent, want string) {
	t.Helper()
	for _, pieces := range splits(sent) {
		if got, used := e.relay(t, h, pieces...); got != want || used != e.want {
			t.Fatalf("%s %q:\ncost %v, want %v\npassed %q\n  want %q", e.path, pieces, used, e.want, got, want)
		}
	}
}

func (e exchange) checkCompressed(t *testing.T, h http.Header, sent, want string) {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, sent)
	w.Close()
	e.check(t, http.Header{"Content-Type": h["Content-Type"], "Content-Encoding": {"gzip"}}, packed.String(), want)
}

func TestUsageIsTheSameHoweverTheBytesAreSplit(t *testing.T) {
	for _, e := range streams {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			sent := asEvents(e.messages, newline)
			want := sent
			if e.request == streamed {
				_, hidden, _ := strings.Cut(asEvents([]string{chatUsage}, newline), newline+newline)
				want = strings.Replace(sent, hidden, "", 1)
			}
			e.check(t, eventStream, sent, want)
			if newline == "\n" {
				e.checkCompressed(t, eventStream, sent, want)
			}
		}
	}
	for _, e := range documents {
		e.check(t, http.Header{}, e.messages[0], e.messages[0])
		if e.request != "" {
			e.checkCompressed(t, http.Header{}, e.messages[0], e.messages[0])
		}
	}
}

func TestLargeResponsesPassWhole(t *testing.T) {
	withText := func(size int) string { return `{"pad":"` + strings.Repeat("x", size) + `",` + chatUsage[1:] }
	many := `{"data":[` + strings.Repeat(`"`+strings.Repeat("x", 1000)+`",`, 5000) + `0],` + chatUsage[1:]
	reserved := Usage{Input: 1, Output: routeMax}
	for i, c := range []struct {
		header http.Header
		body   string
		want   Usage
	}{
		{http.Header{}, many, usual},
		{http.Header{}, withText(300_000), usual},
		{http.Header{}, withText(3 << 20), reserved},
		{eventStream, asEvents([]string{withText(900_000)}, "\n"), usual},
		{eventStream, asEvents([]string{withText(3 << 20)}, "\n"), reserved},
		{eventStream, asEvents([]string{withText(3 << 20), withText(10_000)}, "\n"), usual},
	} {
		if got, used := chatStream.relay(t, c.header, c.body); got != c.body || used != c.want {
			t.Errorf("case %d: passed %d of %d bytes, at %v", i, len(got), len(c.body), used)
		}
	}
}

func TestAClientThatLeavesOrAnUpstreamThatBreaks(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []string
		breaks        bool
		want          Usage
		took          time.Duration
	}{
		"at the last content":   {before: chatStream.messages[:2], after: chatStream.messages[2:], want: usual},
		"earlier":               {before: chatStream.messages[:1], after: chatStream.messages[1:], want: Usage{Input: 1, Output: 3}},
		"in a silence":          {before: chatStream.messages[:2], want: Usage{Input: 1, Output: 6}, took: usageWait},
		"broken after content":  {before: chatStream.messages[:2], breaks: true, want: Usage{Input: 1, Output: 6}},
		"broken before content": {before: []string{`{"choices":[{"delta":{"role":"assistant"}}]}`}, breaks: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			from, upstream := io.Pipe()
			call, body := chatStream.begin(ctx, t, NewMeter(1<<20), eventStream, from)
			for _, m := range c.before { // each arrives before the next is sent
				event := asEvents([]string{m}, "\n")
				go func() { _, _ = io.WriteString(upstream, event) }()
				_, _ = io.ReadFull(body, make([]byte, len(event)))
			}
			start := time.Now()
			if c.breaks {
				upstream.CloseWithError(errors.New("reset"))
			} else {
				leave()
			}
			if c.after != nil {
				go func() {
					_, _ = io.WriteString(upstream, asEvents(c.after, "\n"))
					upstream.Close()
				}()
			}
			if late, _ := io.ReadAll(body); len(late) > 0 { // one that has closed only its own half can still read
				t.Errorf("%s: passed on %q", name, late)
			}
			body.Close()
			if used, exact := call.Usage(); used != c.want || time.Since(start) != c.took || exact != (used == usual || used == Usage{}) {
				t.Errorf("%s: %v, exact %v, after %v", name, used, exact, time.Since(start))
			}
		})
	}
}

func FuzzResponse(f *testing.F) {
	for _, e := range streams {
		f.Add(asEvents(e.messages, "\r\n"), true, uint8(7))
	}
	for _, e := range documents {
		f.Add(e.messages[0], false, uint8(3))
	}
	f.Fuzz(func(t *testing.T, body string, isStream bool, size uint8) {
		h := http.Header{}
		if isStream {
			h = eventStream
		}
		var pieces []string
		for piece := range slices.Chunk([]byte(body), int(cmp.Or(size, 1))) {
			pieces = append(pieces, string(piece))
		}
		whole, want := chatStream.relay(t, h, body)
		got, used := chatStream.relay(t, h, pieces...)
		if got != whole || used != want || min(used.Input, used.Cached, used.Output) < 0 {
			t.Errorf("whole: %q at %v\nsplit: %q at %v", whole, want, got, used)
		}
		if got, _ := gemini.relay(t, h, pieces...); got != body {
			t.Errorf("with nothing to hide, passed %q", got)
		}
	})
}
