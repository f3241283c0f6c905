package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// A login limit by address and by account.
func Example_login() {
	limiter := &httplimit.Limiter{Client: limits}
	perAddress, perAccount := client.Limit(5, time.Minute), client.Limit(3, time.Minute)

	login := func(w http.ResponseWriter, r *http.Request) {
		// Spell the account as the user database does, or "Alice" would get fresh attempts.
		account := httplimit.Caller{Name: strings.ToLower(strings.TrimSpace(r.FormValue("account")))}
		verdict := httplimit.Decide(r.Context(), limits.Allow, account, "login", perAccount)
		if !verdict.Allowed {
			verdict.Refuse(w)
			return
		}
		if r.FormValue("password") != "right" {
			http.Error(w, "wrong account or password", http.StatusUnauthorized)
			return
		}
		if _, err := limits.Reset(r.Context(), verdict.User, "login"); err != nil {
			log.Print(err)
		}
	}
	// The address is asked about first, so a blocked one cannot use up an account's attempts.
	handler := limiter.Handler("login", http.HandlerFunc(login), perAddress)

	var fromMany, fromOne, mistyping []int
	for i := range 6 {
		n := strconv.Itoa(i)
		fromMany = append(fromMany, status(handler, "192.0.2."+n, "/?account=Alice&password=guess"))
		fromOne = append(fromOne, status(handler, "198.51.100.1", "/?account=user"+n+"&password=guess"))
	}
	for _, password := range []string{"rihgt", "rigth", "right", "wright", "right"} {
		mistyping = append(mistyping, status(handler, "203.0.113.1", "/?account=bob&password="+password))
	}
	fmt.Println("one account from many addresses:", fromMany)
	fmt.Println("many accounts from one address:", fromOne)
	fmt.Println("a user who mistypes:", mistyping)
	// Output:
	// one account from many addresses: [401 401 401 429 429 429]
	// many accounts from one address: [401 401 401 401 401 429]
	// a user who mistypes: [401 401 200 401 200]
}

// A quota of tokens, whose number is known only after the response.
func Example_tokenQuota() {
	quota := client.Limit(10_000, 24*time.Hour)
	generate := func(w http.ResponseWriter) (tokens int64) {
		fmt.Fprintln(w, "a long answer")
		return 4000
	}

	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := httplimit.Caller{Name: "alice"} // from your authentication
		verdict := httplimit.Decide(r.Context(), limits.Peek, caller, "tokens", quota)
		if !verdict.Allowed {
			verdict.Refuse(w)
			return
		}
		tokens := generate(w)
		// Hanging up must not cancel the charge.
		ctx := context.WithoutCancel(r.Context())
		if _, err := limits.Allow(ctx, verdict.User, "tokens", quota, client.Cost(tokens), client.Force()); err != nil {
			log.Print(err)
		}
	})

	for range 4 {
		fmt.Println(status(handler, "192.0.2.1", "/"))
	}
	// Output:
	// 200
	// 200
	// 200
	// 429
}

func status(handler http.Handler, address, target string) int {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, nil)
	r.RemoteAddr = address + ":1234"
	handler.ServeHTTP(w, r)
	return w.Code
}
