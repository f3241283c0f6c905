package gossip

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// logPause is the least time between two lines with one message. Memberlist logs
// every bad packet, and a node with a wrong secret retries many times a second.
const logPause = 10 * time.Second

// logger limits the rate of log lines, and translates memberlist's.
type logger struct {
	out *slog.Logger

	mu     sync.Mutex        // guards all below
	topics map[string]*topic // by message, of which there is a fixed set
	muted  bool
}

// A topic is the lines with one message.
type topic struct {
	logged rate.Sometimes
	lines  int // since the last that was logged
}

func newLogger(out *slog.Logger) *logger {
	return &logger{out: cmp.Or(out, slog.Default()), topics: map[string]*topic{}}
}

// mute drops all further lines: memberlist's timers outlive its shutdown.
func (l *logger) mute() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.muted = true
}

// limited logs a line, unless one with the same message came within logPause.
// Debug lines are not limited.
func (l *logger) limited(level slog.Level, message, detail string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.muted {
		return
	}
	attrs := []slog.Attr{slog.String("detail", detail)}
	if level == slog.LevelDebug {
		l.out.LogAttrs(context.Background(), level, message, attrs...)
		return
	}
	t := l.topics[message]
	if t == nil {
		t = &topic{logged: rate.Sometimes{Interval: logPause}}
		l.topics[message] = t
	}
	t.lines++
	t.logged.Do(func() {
		if t.lines > 1 {
			attrs = append(attrs, slog.Int("suppressed", t.lines-1))
		}
		l.out.LogAttrs(context.Background(), level, message, attrs...)
		t.lines = 0
	})
}

// Write takes one line from memberlist, such as "[WARN] memberlist: text".
func (l *logger) Write(p []byte) (int, error) {
	tag, text, _ := strings.Cut(strings.TrimSpace(string(p)), " ")
	text = strings.TrimPrefix(text, "memberlist: ")
	switch why := explain(text); {
	case tag == "[DEBUG]" || tag == "[INFO]" || isRoutine(text):
		l.limited(slog.LevelDebug, "gossip", text)
	case why != "":
		l.limited(slog.LevelWarn, "refused gossip from a node: "+why, text)
	default:
		// Even its errors are about one message or peer, and pass by themselves.
		l.limited(slog.LevelWarn, "gossip trouble", text)
	}
	return len(p), nil
}

// isRoutine picks out the complaints that any restart or crash of a peer causes.
func isRoutine(text string) bool {
	for _, part := range []string{"ping for unexpected node", "Failed fallback TCP ping", "connection refused", "use of closed network connection"} {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// explain says what a complaint of memberlist about encryption means for an
// operator. It returns "" for any other text.
func explain(text string) string {
	switch {
	case strings.Contains(text, "no installed keys could decrypt"):
		return "its --cluster-secret differs from this node's"
	case strings.Contains(text, "encryption is not configured"):
		return "it has a --cluster-secret and this node has none"
	case strings.Contains(text, "remote state is not encrypted"):
		return "it has no --cluster-secret and this node has one"
	}
	return ""
}
