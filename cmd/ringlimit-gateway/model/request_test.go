package model

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
)

const (
	chatPath   = "/v1/chat/completions"
	geminiPath = "/v1beta/models/gem-1:streamGenerateContent"
	routeMax   = 777
)

func post(path, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	return r
}

func open(t testing.TB, m *Meter, r *http.Request) *Call {
	t.Helper()
	c, err := m.Open(r, routeMax)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRequestsNameAModelAndACeiling(t *testing.T) {
	for _, c := range []struct {
		path, body, model string
		output            int64
	}{
		{chatPath, `{"model":"a"}`, "a", routeMax},
		{chatPath, `{"mod\u0065l":" Big-\u0032","max_tokens":10,"n":3}`, "big-2", 30},
		{chatPath, `{"max_completion_tokens":20,"max_tokens":null,"tools":[{"model":"b","n":5}]}`, "", 20},
		{chatPath, `{"max_tokens":-1}`, "", routeMax},
		{chatPath, `{"max_tokens":1e30,"n":1e30}`, "", maxTokens},
		{"/v1//Chat/%43ompletions;x/", `{"model":"a"}`, "a", routeMax},
		{"/v1/responses", `{"model":"a","max_output_tokens":5,"input":"\ud83d"}`, "a", 5},
		{"/v1/messages", `{"model":"a","max_tokens":6}`, "a", 6},
		{"/v1/messages/count_tokens", `{"model":"a","max_tokens":6}`, "a", 0},
		{"/v1/embeddings", `{"model":"a"}`, "a", 0},
		{"/v1/images/generations", `{"model":"a"}`, "a", 0},
		{"/openai/deployments/mine/chat/completions", `{}`, "mine", routeMax},
		{geminiPath, `{"generationConfig":{"maxOutputTokens":8,"candidateCount":2}}`, "gem-1", 16},
		{geminiPath, `{"model":"models/gem-1","generation_config":{"max_output_tokens":"9"}}`, "gem-1", 9},
		{"/v1beta/models/Gem-1%3AgenerateContent", `{}`, "gem-1", routeMax},
	} {
		if call := open(t, NewMeter(1<<20), post(c.path, c.body)); call.Model != c.model || call.Reserved.Output != c.output {
			t.Errorf("%s %s: model %q, output %d", c.path, c.body, call.Model, call.Reserved.Output)
		}
	}
}

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		`{"model":"gem-1","model":"big"}`:           "model twice",
		`{"model":"gem-1","\u006dodel":"big"}`:      "model twice",
		`{"model":"gem-1","MODEL":"big"}`:           "MODEL twice",
		`{"Model":"big"}`:                           "letter case",
		`{"ſtream":true}`:                           "letter case",
		`{"stream_options":{"Include_Usage":true}}`: "letter case",
		`{"model":"big"}`:                           "its body another",
		`{"model":["big"]}`:                         "not a string",
		`{"stream":"true"}`:                         "not true or false",
		`{} {"model":"big"}`:                        "follows",
		`{"a":`:                                     "cannot be read",
		`[]`:                                        "JSON object",
		`{"a":` + strings.Repeat("[", 2*maxDepth):   "too deeply",
	} {
		_, err := NewMeter(1<<20).Open(post(geminiPath, body), routeMax)
		if err == nil || err.Status != http.StatusBadRequest || !strings.Contains(err.Message, want) {
			t.Errorf("%.50s: got %v, want %q", body, err, want)
		}
	}
}

func TestTheUpstreamReadsABodyAsTheMeterDid(t *testing.T) {
	for _, kind := range []string{"application/x-www-form-urlencoded", "application/json; charset=utf-7"} {
		r := post(chatPath, `{"model":"small","form":"&model=big&","+AG0-odel":"big"}`)
		r.Header.Set("Content-Type", kind)
		open(t, NewMeter(1<<20), r).prepare(r)
		if got := r.Header.Get("Content-Type"); got != "application/json" {
			t.Errorf("%s went upstream as %s", kind, got)
		}
	}
}

func TestImagesAreNotTakenForText(t *testing.T) {
	const size = 400_000
	image, prose := strings.Repeat("iVBO", size/4), strings.Repeat("the ", size/4)
	for part, want := range map[string]int64{
		`{"image_url":{"url":"data:image/png;base64,` + image + `"}}`: mediaTokens,
		`{"image_url":"data:image/png;base64,` + image + `"}`:         mediaTokens,
		`{"source":{"type":"base64","data":"` + image + `"}}`:         mediaTokens,
		`{"inlineData":{"data":"` + image + `"}}`:                     mediaTokens,
		`{"source":{"type":"text","data":"` + prose + `"}}`:           size / 4,
		`{"text":"data:image/png;base64,` + image + `"}`:              size / 4,
		`{"text":"` + strings.Repeat(`\u4e16`, 4000) + `"}`:           3000,
		`[` + strings.Repeat("1234,", 5000) + `1]`:                    5000,
	} {
		got := open(t, NewMeter(8<<20), post(chatPath, `{"messages":[`+part+`]}`)).Reserved.Input
		if got < want || got > want+20 {
			t.Errorf("%.50s: %d tokens, want about %d", part, got, want)
		}
	}
}

func TestBodiesAndTheirMemoryAreBounded(t *testing.T) {
	m := NewMeter(2 << 20)
	status := func(size int, length int64) int {
		r := post(chatPath, `{"a":"`+strings.Repeat("x", size-8)+`"}`)
		r.ContentLength = length
		c, err := m.Open(r, routeMax)
		if err != nil {
			return err.Status
		}
		c.Close()
		return http.StatusOK
	}
	got := []int{status(1<<20, 1<<20), status(1<<20, -1), status(1<<20+1, 1<<20+1), status(1<<20+1, -1)}
	held := open(t, m, post(chatPath, `{"a":"`+strings.Repeat("x", 1<<20-8)+`"}`))
	got = append(got, status(500_000, -1), status(50_000, -1))
	_, _ = io.Copy(io.Discard, held.body)
	got = append(got, status(1<<20, -1))
	if want := []int{200, 200, 413, 413, 503, 200, 200}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// FuzzRequest has encoding/json, which ignores letter case and takes the last of two, play the server.
func FuzzRequest(f *testing.F) {
	for _, body := range []string{
		` {"model":"A","stream":true}`, `{"stream":true,"stream_options" : null }`, `{"model":"a","Model":"b"}`,
		`{"stream_options":{"x":[1],"include_usage":false,"y":2},"stream":true}`, `{"stream":true,"stream_options":{"include_usage":true}}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		c, refused := NewMeter(1<<20).Open(post(chatPath, body), routeMax)
		var before, after map[string]any
		if refused != nil || json.Unmarshal([]byte(body), &before) != nil {
			return
		}
		sent, _ := io.ReadAll(c.body)
		var server struct {
			Model  string
			Stream bool
		}
		if json.Unmarshal(sent, &server) != nil || json.Unmarshal(sent, &after) != nil {
			t.Fatalf("sent %s", sent)
		}
		if server.Stream {
			options, isObject := before["stream_options"].(map[string]any)
			if !isObject {
				options = map[string]any{}
			}
			options["include_usage"], before["stream_options"] = true, options
		}
		served := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(server.Model)), "models/")
		if served != c.Model || !reflect.DeepEqual(before, after) {
			t.Errorf("priced as %q, and sent %s", c.Model, sent)
		}
	})
}
