package httplimit

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func denial(retry time.Duration) Verdict {
	return Verdict{Result: client.Result{Limit: 1, RetryAfter: retry, ResetAfter: retry, Window: 2 * time.Second, Source: client.FromStore}}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		verdict Verdict
		status  int
		retry   string // in seconds, in milliseconds, and whether to
	}{
		{denial(1500 * time.Millisecond), 429, "2,1500,"},
		{denial(time.Second), 429, "1,1000,"},
		{denial(time.Millisecond), 429, "1,1,"},
		{denial(0), 429, "1,1,"},
		{denial(time.Minute), 429, "60,60000,"},
		{denial(time.Minute + time.Millisecond), 429, "61,60001,false"},
		{denial(client.Never), 429, ",,false"},
		{Verdict{Result: client.Result{RetryAfter: time.Second, Source: client.FromPolicy}}, 503, "1,1000,"},
		{Verdict{Err: client.ErrInvalid}, 400, ",,false"},
		{Verdict{Err: errors.New("WRONGPASS")}, 503, ",,"},
	} {
		w := httptest.NewRecorder()
		c.verdict.Refuse(w)
		var problem Problem
		err := json.Unmarshal(w.Body.Bytes(), &problem)
		retry := w.Header().Get("Retry-After") + "," + w.Header().Get("Retry-After-Ms") + "," + w.Header().Get("X-Should-Retry")
		if err != nil || w.Code != c.status || problem.Status != c.status || retry != c.retry || strings.Contains(problem.Detail, " 0 s") ||
			w.Header().Get("Content-Type") != "application/problem+json" || strings.Contains(problem.Detail, "WRONGPASS") {
			t.Errorf("%+v: got %d %v %s", c.verdict, w.Code, w.Header(), w.Body)
		}
	}
}

func TestHeaders(t *testing.T) {
	got := http.Header{}
	verdict := Verdict{Service: "a\"\r\nb", Result: client.Result{
		Allowed: true, Limit: 100, Remaining: 99, ResetAfter: 9001 * time.Millisecond, Window: 10 * time.Second,
	}}
	verdict.SetHeaders(got)
	want := http.Header{
		"Ratelimit": {`"a___b";r=99;t=10`}, "Ratelimit-Policy": {`"a___b";q=100;w=10`},
		"X-Ratelimit-Limit": {"100"}, "X-Ratelimit-Remaining": {"99"}, "X-Ratelimit-Reset": {"10"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestTighter(t *testing.T) {
	allowed := func(remaining int64) Verdict {
		return Verdict{Result: client.Result{Allowed: true, Limit: remaining, Remaining: remaining}}
	}
	tightestFirst := []Verdict{
		{Err: ErrIdentity}, denial(client.Never), denial(time.Hour), denial(time.Second), allowed(0), allowed(5), allowed(client.Unlimited),
	}
	for i, tight := range tightestFirst {
		for _, loose := range tightestFirst[i:] {
			if Tighter(tight, loose) != tight || Tighter(loose, tight) != tight {
				t.Errorf("%+v should beat %+v", tight, loose)
			}
		}
	}
}

func TestSoftLimitsAndTotalsInHeaders(t *testing.T) {
	row := func(policy, text string, remaining int64, reset, window time.Duration) client.Row {
		l, err := limit.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return client.Row{
			Policy: policy, Text: text, Limit: l, Allowed: true, Capacity: l.Max, Remaining: remaining, ResetAfter: reset, Window: window,
		}
	}
	v := Verdict{Result: client.Result{Allowed: true}, revised: &[]client.Row{
		row("plan", "9/1m soft", 0, time.Minute, time.Minute), row("trial", "50 total", 50, 0, 0),
		row("tokens", "900 input/1m", 800, time.Second, time.Minute),
	}}
	v.charge(func(*limit.Limit) int64 { return 10 })
	h := http.Header{}
	v.SetHeaders(h)
	want := http.Header{
		"Ratelimit":         {`"trial";r=40, "tokens 900 input/1m";r=790;t=1`},
		"Ratelimit-Policy":  {`"trial";q=50, "tokens 900 input/1m";q=900;w=60`},
		"X-Ratelimit-Limit": {"50"}, "X-Ratelimit-Remaining": {"40"}, "X-Ratelimit-Reset": {"-1"},
	}
	if !reflect.DeepEqual(h, want) {
		t.Errorf("got %v", h)
	}
}

func TestA400GivesOnlyItsCause(t *testing.T) {
	v := Verdict{Err: fmt.Errorf("%w: the value of project is too long", client.ErrInvalid)}
	if p := v.Problem(); p.Status != http.StatusBadRequest || p.Detail != "the value of project is too long" {
		t.Errorf("got %+v", p)
	}
}
