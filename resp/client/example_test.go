package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

func ExampleClient_Allow() {
	result, err := limits.Allow(context.Background(), "alice", "search")
	fmt.Println(result.Allowed, result.Remaining, result.Window, result.Source, err)
	// Output: true 99 10s store <nil>
}

func ExampleClient_Peek() {
	result, err := limits.Peek(context.Background(), "alice", "upload", client.Limit(10, time.Hour), client.Cost(11))
	fmt.Println(result.Allowed, result.Remaining, result.RetryAfter == client.Never, err)
	// Output: false 10 true <nil>
}

func ExampleClient_Refund() {
	ctx, limit, cost := context.Background(), client.Limit(10, time.Hour), client.Cost(4)
	charged, err := limits.Allow(ctx, "alice", "export", limit, cost)
	fmt.Println(charged.Remaining, err)

	// The export failed.
	refunded, err := limits.Refund(ctx, "alice", "export", limit, cost)
	fmt.Println(refunded.Remaining, err)
	// Output:
	// 6 <nil>
	// 10 <nil>
}

func ExampleReservation_FinishCosts() {
	ctx := context.Background()
	estimate := client.Costs{"input": 900, "output": 4000}
	reservation, err := limits.Reserve(ctx, "key-1", "chat", client.With("model", "big-2"), estimate.Option())
	if err != nil || !reservation.Allowed {
		return // refuse the request
	}
	if err := reservation.FinishCosts(ctx, client.Costs{"output": 210}); err != nil {
		log.Print(err)
	}
	after, err := limits.Peek(ctx, "key-1", "chat", client.With("model", "big-2"), client.Detail())
	fmt.Println(after.Rows()[1].Text, after.Rows()[1].Remaining, err)
	// Output: 50000 output/1m 49790 <nil>
}

func ExampleClient_Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := limits.Close(ctx); err != nil {
		log.Print(err) // it says how many calls were dropped
	}
	fmt.Println(limits.Backlog().Owed)
	// Output: 0
}

func ExampleClient_Reset() {
	ctx := context.Background()
	_, _ = limits.Allow(ctx, "alice", "sms", client.Limit(1, time.Hour))
	fmt.Println(limits.Reset(ctx, "alice", "sms"))
	// Output: true <nil>
}

func ExampleClient_Wait() {
	ctx := context.Background()
	pace := client.LimitText("50/1s burst 1")
	for page := range 3 {
		if _, err := limits.Wait(ctx, "crawler", "fetch", pace); err != nil {
			log.Fatal(err)
		}
		fmt.Println("page", page)
	}
	// Output:
	// page 0
	// page 1
	// page 2
}

func ExampleClient_Reserve() {
	ctx, quota := context.Background(), client.LimitText("10000/1h, 5 concurrent")
	generate := func() int64 { return 1500 }

	reservation, err := limits.Reserve(ctx, "alice", "llm", quota, client.Cost(4000))
	if err != nil || !reservation.Allowed {
		return // refuse the request
	}
	defer reservation.Release(ctx) // keeps the estimate, unless Settle came first

	tokens := generate()
	if err := reservation.Settle(ctx, tokens); err != nil {
		log.Print(err)
	}

	after, _ := limits.Peek(ctx, "alice", "llm", quota, client.Detail())
	for _, row := range after.Rows() {
		fmt.Println(row.Remaining, "of", row.Text)
	}
	// Output:
	// 8500 of 10000/1h
	// 5 of 5 concurrent
}

// The node has the policies "capacity", per service, and "plan", per account.
func ExampleDetail() {
	ctx, address := context.Background(), netip.MustParseAddr("192.0.2.1")
	result, err := limits.Allow(ctx, "key-1", "render", client.Account("acme"), client.Address(address), client.Detail())
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range result.Rows() {
		fmt.Println(row.Policy, row.Text, row.Remaining)
	}
	// Output:
	// default 100/10s 99
	// capacity 500/1m 499
	// plan 1000/calendar month 999
}

func ExampleID() {
	ctx := context.Background()
	for range 2 {
		result, err := limits.Allow(ctx, "alice", "mail", client.ID("job-17"))
		fmt.Println(result.Remaining, err)
	}
	// Output:
	// 99 <nil>
	// 99 <nil>
}

func Example_middleware() {
	mux, searchHandler, exportHandler := http.NewServeMux(), http.NotFoundHandler(), http.RedirectHandler("/", http.StatusSeeOther)

	limiter := &httplimit.Limiter{Client: limits}
	mux.Handle("GET /search", limiter.Handler("search", searchHandler))
	mux.Handle("POST /export", limiter.Handler("export", exportHandler, client.Cost(10), client.OnFailure(client.Deny)))

	for range 10 {
		status(mux, "192.0.2.1", "/export")
	}
	fmt.Println(status(mux, "192.0.2.1", "/export"), status(mux, "192.0.2.2", "/export"))
	// Output: 429 303
}

// A user's limit within their organisation's. A denial by either takes nothing from the other.
func ExampleAnd() {
	organisation := client.And("acme", "api", client.Limit(3, time.Hour))
	for _, user := range []string{"alice", "alice", "alice", "bob", "bob"} {
		result, err := limits.Allow(context.Background(), user, "api", client.Limit(2, time.Hour), organisation)
		fmt.Println(user, result.Allowed, result.Limit, err)
	}
	// Output:
	// alice true 2 <nil>
	// alice true 2 <nil>
	// alice false 2 <nil>
	// bob true 3 <nil>
	// bob false 3 <nil>
}
