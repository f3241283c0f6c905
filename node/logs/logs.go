// Package logs makes the logger of a node or a gateway. Logging never waits: if the output cannot
// keep up, lines are dropped and counted.
package logs

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"
)

const (
	queueLines = 4096
	closeWait  = time.Second
)

// Flags are the command-line options of logging, for kong.
type Flags struct {
	LogFormat string     `enum:"auto,json,text" default:"auto" help:"json, text, or auto: text on a terminal and JSON elsewhere."`
	LogLevel  slog.Level `default:"info" help:"debug, info, warn or error."`
}

// A Logger writes in the background. Close it before the process exits.
type Logger struct {
	*slog.Logger
	lines   chan []byte // nil asks for an answer on flushed
	flushed chan struct{}
	dropped atomic.Uint64
}

// New starts a logger.
func New(out io.Writer, flags Flags) *Logger {
	if out == os.Stderr {
		signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not take the process with it
	}
	l := &Logger{lines: make(chan []byte, queueLines), flushed: make(chan struct{}, 1)}
	options := &slog.HandlerOptions{Level: flags.LogLevel}
	file, isFile := out.(*os.File)
	if flags.LogFormat == "text" || flags.LogFormat == "auto" && isFile && term.IsTerminal(int(file.Fd())) {
		l.Logger = slog.New(slog.NewTextHandler(queue{l}, options))
	} else {
		l.Logger = slog.New(slog.NewJSONHandler(queue{l}, options))
	}
	go l.drain(out)
	return l
}

type queue struct{ *Logger }

func (q queue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

func (l *Logger) drain(out io.Writer) {
	var reported uint64
	for line := range l.lines {
		if line == nil {
			l.flushed <- struct{}{}
			return
		}
		_, _ = out.Write(line)
		if dropped := l.Dropped(); dropped > reported && len(l.lines) == 0 {
			l.Warn("the log's reader fell behind", "lines_dropped", dropped-reported)
			reported = dropped
		}
	}
}

// Dropped counts the lines that were never written.
func (l *Logger) Dropped() uint64 { return l.dropped.Load() }

// Close writes what is queued, unless the output stays blocked.
func (l *Logger) Close() {
	timeout := time.After(closeWait)
	select {
	case l.lines <- nil:
	case <-timeout:
		return
	}
	select {
	case <-l.flushed:
	case <-timeout:
	}
}
