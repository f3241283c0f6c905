package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/node/support"
)

// A progress is a line of standard error that is written over and over. It shows only on a terminal.
type progress struct {
	terminal *os.File // or nil
	shown    rate.Sometimes
}

func newProgress(in *invocation) *progress {
	p := &progress{shown: rate.Sometimes{Interval: 200 * time.Millisecond}}
	if file, ok := in.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.terminal = file
	}
	return p
}

func (p *progress) show(format string, values ...any) {
	if p.terminal != nil {
		p.shown.Do(func() { fmt.Fprintf(p.terminal, format+"\r", values...) })
	}
}

func (p *progress) clear() {
	if p.terminal != nil {
		fmt.Fprint(p.terminal, "\r\x1b[K")
	}
}

// scanCluster calls step with each cursor in turn, and shows how far it has got.
func scanCluster(in *invocation, step func(support.Cursor) (next support.Cursor, err error)) error {
	p := newProgress(in)
	defer p.clear()
	at, err := step(0)
	for err == nil && at != 0 {
		p.show("reading the cluster: %d%%", at.Percent())
		at, err = step(at)
	}
	return err
}
