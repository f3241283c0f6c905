package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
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

func ExampleClient_Reset() {
	ctx := context.Background()
	_, _ = limits.Allow(ctx, "alice", "sms", client.Limit(1, time.Hour))
	fmt.Println(limits.Reset(ctx, "alice", "sms"))
	// Output: true <nil>
}

func ExampleClient_Wait() {
	for page := range 3 {
		result, err := limits.Wait(context.Background(), "crawler", "fetch", client.Limit(1, 20*time.Millisecond))
		fmt.Println(page, result.Allowed, err)
	}
	// Output:
	// 0 true <nil>
	// 1 true <nil>
	// 2 true <nil>
}

// A user's limit within their organisation's. A denial by either takes nothing from the other.
func ExampleAnd() {
	organisation := client.And("{acme}", "api", client.Limit(3, time.Hour))
	for _, user := range []string{"{acme}alice", "{acme}alice", "{acme}alice", "{acme}bob", "{acme}bob"} {
		result, err := limits.Allow(context.Background(), user, "api", client.Limit(2, time.Hour), organisation)
		fmt.Println(user, result.Allowed, result.Limit, err)
	}
	// Output:
	// {acme}alice true 2 <nil>
	// {acme}alice true 2 <nil>
	// {acme}alice false 2 <nil>
	// {acme}bob true 3 <nil>
	// {acme}bob false 3 <nil>
}
