package gateway

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// routePair starts a gateway with a model route, and one with a plain route, before one application.
func routePair(b *testing.B, handler http.HandlerFunc) map[string]*gateway {
	node, application := harness.NodeFor(b, harness.Options{}), startApp(b, handler)
	gateways := map[string]*gateway{}
	for name, api := range map[string]string{"model": "api: openai", "plain": ""} {
		config := writeFile(b, "routes.yaml", "routes: [{limits: 1G/1s, "+api+"}]")
		gateways[name] = startGateway(b, node.Addr(), "--upstream", application.URL, "--config", config)
	}
	return gateways
}

// BenchmarkModelStream gives the gateway's processor time for each event of 16 streams at once, which have 500 events
// each. The application flushes each, and either pauses between them as a model does, or does not.
func BenchmarkModelStream(b *testing.B) {
	const streams, length = 16, 500
	_, events := chatAnswer(tokens{100, 30, length}, true)
	token, end := asEvents(events[1]), asEvents(events[2:]...)
	for name, pause := range map[string]time.Duration{"200-a-second": 5 * time.Millisecond, "no-pause": 0} {
		b.Run(name, func(b *testing.B) {
			gateways := routePair(b, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "text/event-stream")
				for range length {
					_, _ = io.WriteString(w, token)
					w.(http.Flusher).Flush()
					time.Sleep(pause)
				}
				_, _ = io.WriteString(w, end)
			})
			before := map[string]float64{"model": gateways["model"].cpu(b), "plain": gateways["plain"].cpu(b)}
			rounds := 0
			for began := time.Now(); time.Since(began) < 3*timeEach; rounds++ {
				for _, g := range gateways {
					var clients sync.WaitGroup
					for range streams {
						clients.Go(func() {
							r, _ := request(g.addr, http.MethodPost, "/v1/chat/completions", chatStream)
							equal(b, "a whole stream", strings.HasSuffix(r.body, "[DONE]\n\n"), true)
						})
					}
					clients.Wait()
				}
			}
			each := func(name string) float64 {
				return (gateways[name].cpu(b) - before[name]) * 1e6 / float64(rounds*streams*length)
			}
			report(b, "µs/event", each("model"), each("plain"))
		})
	}
}

// BenchmarkModelFirstByte gives the median time to the first byte of the answer to a prompt of 100 KB.
func BenchmarkModelFirstByte(b *testing.B) {
	_, events := chatAnswer(tokens{25_000, 0, 2}, true)
	gateways := routePair(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, asEvents(events...))
	})
	turn := `{"role":"user","content":"` + strings.Repeat(`She said \"read all of this, please\", and so I did.\n`, 18) + `"}`
	prompt := `{"model":"gpt","stream":true,"messages":[` + strings.Repeat(turn+",", 99) + turn + `]}`
	took := map[string][]float64{}
	for range 1000 {
		for name, g := range gateways {
			start := time.Now()
			response, err := browser.Post("http://"+g.addr+"/v1/chat/completions", "application/json", strings.NewReader(prompt))
			harness.Check(b, err)
			_, err = io.ReadFull(response.Body, make([]byte, 1))
			took[name] = append(took[name], time.Since(start).Seconds()*1000)
			harness.Check(b, err)
			equal(b, "status", response.StatusCode, http.StatusOK)
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(took[name]))[len(took[name])/2] }
	report(b, "ms", median("model"), median("plain"))
}

func report(b *testing.B, unit string, model, plain float64) {
	b.ReportMetric(model, "model-"+unit)
	b.ReportMetric(plain, "plain-"+unit)
	b.ReportMetric(model/plain, "ratio")
	b.ReportMetric(0, "ns/op")
}

// cpu is the processor time that the gateway has used, in seconds.
func (g *gateway) cpu(b *testing.B) float64 {
	seconds, err := strconv.ParseFloat(cpuSeconds.FindStringSubmatch(get(b, g.admin, "/metrics").body)[1], 64)
	harness.Check(b, err)
	return seconds
}
