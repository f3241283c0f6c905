package gateway

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	modelRoutes = `[{path: /v1/messages, service: llm, api: anthropic, with: {tokens: {json: max_tokens}}},
  {path: /v1, service: llm, api: openai, max_output: 500},
  {path: /v1beta, service: llm, api: gemini}]`
	plenty     = 1_000_000
	modelRules = `
units: [input, cached, output]
rules:
  - {service: llm, limits: [1M/1h]}
  - {service: llm, user: spent, limits: [5/1d]}
  - {service: llm, user: hasty, limits: [1 calls/100ms]}
policies:
  bill:
    per: [user, model]
    rules:
      - service: llm
        limits: [1M input/calendar month, 1M cached/calendar month, 1M output/calendar month, 1M/1h, 1M calls/1h]
`
	chatStream = `{"model":"gpt","stream":true,"messages":[{"content":"Say hello, and then go on for long."}]}`
	chatInput  = 11 // its estimate
)

func startModels(t testing.TB, handler http.HandlerFunc) *stack {
	s := startStack(t, modelRoutes, handler, "--trusted-proxies", "127.0.0.1", "--user-header", "X-User")
	_, err := s.node.Operate("rules", "apply", writeFile(t, "rules.yaml", modelRules))
	harness.Check(t, err)
	return s
}

type bill struct {
	tokens
	plain, calls int64
}

func billOf(t tokens, calls int64) bill { return bill{t, t.input + t.cached + t.output, calls} }

// billed is what the store holds for a user and a model.
func (s *stack) billed(t testing.TB, user, model string) bill {
	reply, err := s.node.ClientFor(t).Do(t.Context(), "RATELIMIT.PEEK", user, "llm", "WITH", "model", model, "POLICY", "bill", "DETAIL").Slice()
	harness.Check(t, err)
	used := map[string]int64{}
	for _, row := range reply[6].([]any) {
		name, _, _ := strings.Cut(strings.TrimLeft(row.([]any)[1].(string), "01M "), "/")
		used[name] = plenty - row.([]any)[3].(int64)
	}
	return bill{tokens{used["input"], used["cached"], used["output"]}, used[""], used["calls"]}
}

func (s *stack) awaitBill(t testing.TB, user, model string, want bill) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		if got := s.billed(t, user, model); got != want {
			return fmt.Errorf("%s was billed %+v for %s, not %+v", user, got, model, want)
		}
		return nil
	}))
}

func TestVendorsSDKsAreBilledWhatTheServerCounted(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("testdata/node_modules"); err != nil {
		harness.Missing(t, "the model APIs' SDKs: npm ci in the gateway tests' testdata")
	}
	mock := &mockModels{totals: map[string]tokens{}}
	s := startModels(t, mock.ServeHTTP)
	node := exec.CommandContext(t.Context(), harness.Need(t, "node"), "testdata/sdks.js", "http://"+s.addr, "ann", "bob", "spent")
	node.Env, node.Stderr = []string{}, os.Stderr
	out, err := node.Output()
	harness.Check(t, err)
	kinds := map[string]string{"openai": "insufficient_quota", "anthropic": "rate_limit_error", "gemini": "RESOURCE_EXHAUSTED"}
	for line := range strings.Lines(string(out)) {
		var got struct {
			User, Call, Text, Kind string
			Status                 int
		}
		harness.Check(t, json.Unmarshal([]byte(line), &got))
		if got.User != "spent" {
			equal(t, line, got.Text, greeting)
			continue
		}
		contains(t, got.Call, got.Text, "The limit is 5 in 1d.")
		equal(t, line, got.Status, http.StatusTooManyRequests)
		equal(t, line, got.Kind, kinds[strings.Fields(got.Call)[0]])
	}
	equal(t, "refusals, of which none is tried again", s.metric(t, "decisions_total", `result="denied"`), 9)
	for model, calls := range map[string]int64{"gpt": 10, "claude": 4, "gemini": 4} {
		eventually(t, model+" is billed as the server counted", func() bool {
			a, b := s.billed(t, "ann", model), s.billed(t, "bob", model)
			sum := bill{tokens{a.input + b.input, a.cached + b.cached, a.output + b.output}, a.plain + b.plain, a.calls + b.calls}
			return sum == billOf(mock.billed()[model], calls)
		})
	}
	equal(t, "estimates", s.metric(t, "estimated_calls_total"), 0)

	// These SDKs sit out a short wait by themselves.
	node = exec.CommandContext(t.Context(), "node", "testdata/sdks.js", "http://"+s.addr, "hasty")
	node.Env, node.Stderr = []string{}, os.Stderr
	out, err = node.Output()
	harness.Check(t, err)
	for line := range strings.Lines(string(out)) {
		if !strings.Contains(line, "gemini") {
			contains(t, "a paced call", line, greeting)
		}
	}
}

func TestAClientThatLeavesAModelsStream(t *testing.T) {
	t.Parallel()
	used := tokens{100, 30, 20}
	_, events := chatAnswer(used, true)
	next, cancelled := make(chan string), make(chan bool)
	s := startModels(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for text := asEvents(events[0]); text != ""; {
			_, _ = io.WriteString(w, text)
			w.(http.Flusher).Flush()
			select {
			case text = <-next:
			case <-r.Context().Done():
				cancelled <- true
				return
			}
		}
	})
	readOneAndLeave := func(user string) {
		r, _ := http.NewRequest(http.MethodPost, "http://"+s.addr+"/v1/chat/completions", strings.NewReader(chatStream))
		r.Header.Set("X-User", user)
		response, err := browser.Do(r)
		harness.Check(t, err)
		defer response.Body.Close()
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		contains(t, "the first event, while the upstream waits", line, "Hello")
		equal(t, "the reservation", s.billed(t, user, "gpt"), billOf(tokens{input: chatInput, output: 500}, 1))
	}

	readOneAndLeave("last")
	next <- asEvents(events[2:]...)
	next <- ""
	s.awaitBill(t, "last", "gpt", billOf(used, 1))

	readOneAndLeave("early")
	<-cancelled
	s.awaitBill(t, "early", "gpt", billOf(tokens{input: chatInput, output: 2}, 1))
	equal(t, "estimates", s.metric(t, "estimated_calls_total"), 1)
}

func TestModelCallsThatCostNoTokens(t *testing.T) {
	t.Parallel()
	s := startModels(t, func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		switch r.Header.Get("X-User") {
		case "failed":
			http.Error(w, `{"error":{"message":"busy"}}`, http.StatusServiceUnavailable)
		case "dropped":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprintf(w, `{"bytes":%d}`, size)
		}
	})
	for _, c := range []struct {
		user, method, path, body, header, model string
		status                                  int
		says                                    string
		calls                                   int64
	}{
		{"failed", "POST", "/v1/chat/completions", chatStream, "A: b", "gpt", 503, "busy", 1},
		{"dropped", "POST", "/v1/messages", chatStream, "Content-Type: application/json", "gpt", 502, `"type":"api_error"`, 1},
		{"lister", "GET", "/v1/models", "", "A: b", "", 200, "bytes", 1},
		{"uploader", "POST", "/v1/files", strings.Repeat("x", 33<<20), "Content-Type: multipart/form-data", "", 200, "34603008", 1},
		{"twice", "POST", "/v1/chat/completions", `{"model":"gpt","Model":"big"}`, "A: b", "gpt", 400, `"type":"invalid_request_error"`, 0},
		{"packed", "POST", "/v1/messages", chatStream, "Content-Encoding: gzip", "gpt", 415, "Content-Encoding", 0},
		{"socket", "GET", "/v1/realtime", "", "Upgrade: websocket", "", 400, "WebSocket", 0},
	} {
		r, err := request(s.addr, c.method, c.path, c.body, "X-User: "+c.user, c.header)
		harness.Check(t, err)
		equal(t, c.user, r.status, c.status)
		contains(t, c.user, r.body, c.says)
		s.awaitBill(t, c.user, c.model, bill{calls: c.calls})
	}
}
