package stage

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const (
	userHeader = "X-User"
	beat       = 20 * time.Millisecond
	// Requests that find every sender busy and the queue full are not made.
	senders, queueLength = 16, 256
)

// A crowd is users who behave alike. Its rate swings from low to high and back in each period.
type crowd struct {
	user      string
	size      int // of a crowd of more than one, whose users are numbered
	path      string
	low, high float64 // requests a second; below zero is a rest
	period    time.Duration
}

var crowds = []crowd{
	{"visitor", 5000, "/", 120, 260, 47 * time.Second},
	{"visitor", 5000, "/search", 60, 130, 31 * time.Second},
	{"visitor", 5000, "/checkout", 10, 30, 23 * time.Second},
	{"visitor", 5000, "/login", 4, 10, 19 * time.Second},
	{"analyst", 12, "/export", 1, 3, 29 * time.Second},
	{"alice", 1, "/search", 20, 40, 17 * time.Second}, // premium, so never denied
	{"scraper", 1, "/search", -120, 170, 37 * time.Second},
	{"mobile-app-retry-loop", 1, "/", 5, 45, 26 * time.Second},
	{"partner-acme", 1, "/checkout", 6, 20, 41 * time.Second},
	{"password-guesser", 3, "/login", 2, 9, 13 * time.Second},
	{"price-bot", 2, "/", 14, 34, 53 * time.Second},
	{"agent", 2, "/llm", 3, 6, 43 * time.Second},
	{"designer", 40, "/render", 25, 60, 33 * time.Second},
	{"007", 1, "/export", 0, 1, 11 * time.Second},
}

func (c *crowd) rate(elapsed time.Duration) float64 {
	swing := math.Sin(2 * math.Pi * elapsed.Seconds() / c.period.Seconds())
	return max(c.low+(c.high-c.low)*(1+swing)/2, 0)
}

func (c *crowd) someone() string {
	if c.size == 1 {
		return c.user
	}
	return fmt.Sprintf("%s-%d", c.user, 1+rand.IntN(c.size))
}

// addressOf gives each user an address of their own, from the range for documentation.
func addressOf(user string) string {
	hash := crc32.ChecksumIEEE([]byte(user))
	return fmt.Sprintf("2001:db8:%x:%x::1", hash>>16, hash&0xffff)
}

// drive sends the crowds' requests until ctx ends.
func drive(ctx context.Context, gateway string) {
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer client.CloseIdleConnections()
	queue := make(chan *crowd, queueLength)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer close(queue)
	for range senders {
		sending.Go(func() {
			for c := range queue {
				c.visit(ctx, client, gateway)
			}
		})
	}
	start, beats := time.Now(), time.Tick(beat)
	for due := time.Duration(0); ctx.Err() == nil; due += beat {
		for time.Since(start) < due { // a late beat is made up for
			<-beats
		}
		for i := range crowds {
			for range int(crowds[i].rate(due)*beat.Seconds() + rand.Float64()) {
				select {
				case queue <- &crowds[i]:
				default:
				}
			}
		}
	}
}

// visit makes one request, and like most users shrugs at the answer.
func (c *crowd) visit(ctx context.Context, client *http.Client, gateway string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, gateway+c.path, nil)
	if err != nil {
		return
	}
	user := c.someone()
	request.Header.Set(userHeader, user)
	request.Header.Set("X-Forwarded-For", addressOf(user))
	if response, err := client.Do(request); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}
