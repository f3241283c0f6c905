package gateway

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
)

type tokens struct{ input, cached, output int64 }

// A mockModels speaks the three APIs, and keeps its own bill. Each answer costs something else, and some are compressed.
type mockModels struct {
	mu     sync.Mutex // guards the rest
	calls  int64
	totals map[string]tokens // by model
}

const greeting = "Hello there"

func (m *mockModels) bill(model string) (used tokens, compress bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	used, sum := tokens{100 + 7*m.calls, 30 + m.calls, 20 + 3*m.calls}, m.totals[model]
	m.totals[model] = tokens{sum.input + used.input, sum.cached + used.cached, sum.output + used.output}
	return used, m.calls%2 == 0
}

func (m *mockModels) billed() map[string]tokens {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.totals)
}

func (m *mockModels) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Model   string
		Stream  bool
		Options struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	used, compress := m.bill(cmp.Or(asked.Model, "gemini"))
	var whole string
	var events []string
	switch r.URL.Path {
	case "/v1/chat/completions":
		whole, events = chatAnswer(used, asked.Options.Usage)
	case "/v1/responses":
		whole, events = responsesAnswer(used)
	case "/v1/messages":
		whole, events = anthropicAnswer(used)
	default:
		whole, events = geminiAnswer(used)
	}
	w.Header().Set("Content-Type", "application/json")
	if asked.Stream || r.URL.Query().Get("alt") == "sse" {
		w.Header().Set("Content-Type", "text/event-stream")
		whole = asEvents(events...)
	}
	if !compress {
		_, _ = io.WriteString(w, whole)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	packed := gzip.NewWriter(w)
	defer packed.Close()
	_, _ = io.WriteString(packed, whole)
}

func asEvents(messages ...string) (text string) {
	for _, message := range messages {
		if rest, typed := strings.CutPrefix(message, `{"type":"`); typed {
			name, _, _ := strings.Cut(rest, `"`)
			text += "event: " + name + "\n"
		}
		text += "data: " + message + "\n\n"
	}
	return text
}

func chatChunk(delta, finish string) string {
	return `{"id":"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG","object":"chat.completion.chunk","created":1741570283,"model":"gpt",` +
		`"service_tier":"default","system_fingerprint":"fp_fc9f1d7035","choices":[{"index":0,"delta":` + delta +
		`,"logprobs":null,"finish_reason":` + finish + `}],"usage":null}`
}

func chatAnswer(t tokens, withUsage bool) (whole string, events []string) {
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		t.input+t.cached, t.output, t.input+t.cached+t.output, t.cached)
	events = []string{
		chatChunk(`{"role":"assistant","content":"Hello"}`, "null"), chatChunk(`{"content":" there"}`, "null"), chatChunk("{}", `"stop"`),
	}
	if withUsage {
		events = append(events, `{"id":"chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG","choices":[],`+usage+`}`)
	}
	return `{"choices":[{"message":{"role":"assistant","content":"Hello there"}}],` + usage + `}`, append(events, "[DONE]")
}

func responsesAnswer(t tokens) (whole string, events []string) {
	whole = fmt.Sprintf(`{"object":"response","error":null,"output":[{"type":"message","content":[{"type":"output_text","text":"Hello there"}]}],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d}}`, t.input+t.cached, t.cached, t.output)
	return whole, []string{
		`{"type":"response.created","response":{"output":[],"usage":null}}`,
		`{"type":"response.output_text.delta","delta":"Hello there"}`,
		`{"type":"response.completed","response":` + whole + `}`,
	}
}

func anthropicAnswer(t tokens) (whole string, events []string) {
	message := func(content string, output int64) string {
		return fmt.Sprintf(`{"type":"message","role":"assistant","content":[%s],"usage":{"input_tokens":%d,`+
			`"cache_creation_input_tokens":10,"cache_read_input_tokens":%d,"output_tokens":%d}}`, content, t.input-10, t.cached, output)
	}
	return message(`{"type":"text","text":"Hello there"}`, t.output), []string{
		`{"type":"message_start","message":` + message("", 1) + `}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hello there"}}`,
		`{"type":"content_block_stop","index":0}`,
		fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":%d}}`, t.output),
		`{"type":"message_stop"}`,
	}
}

func geminiAnswer(t tokens) (whole string, events []string) {
	chunk := func(text, usage string) string {
		return `{"candidates":[{"content":{"role":"model","parts":[{"text":"` + text + `"}]}}],"usageMetadata":{` + usage + `}}`
	}
	usage := fmt.Sprintf(`"promptTokenCount":%d,"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":5`,
		t.input+t.cached, t.cached, t.output-5)
	return chunk(greeting, usage), []string{chunk("Hello", `"promptTokenCount":1`), chunk(" there", usage)}
}
