// Package keypair keeps a TLS certificate in step with its files, so that renewing it needs no restart.
// It also reads the authorities that a peer is checked against.
package keypair

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
)

const readInterval = time.Second

// A Files is a certificate and its key.
type Files struct {
	certFile, keyFile string
	log               *slog.Logger

	mu       sync.Mutex // guards the rest
	last     *tls.Certificate
	nextRead time.Time
	problem  string // of the last read, so that it is logged once
}

// Open reads the pair for the first time.
func Open(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &Files{certFile: certFile, keyFile: keyFile, log: log, last: &pair}, err
}

// Current reads the files at most once a second, and keeps the last good pair while they are half replaced.
func (f *Files) Current() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := time.Now(); now.After(f.nextRead) {
		f.nextRead = now.Add(readInterval)
		f.read()
	}
	return f.last
}

func (f *Files) read() {
	switch pair, err := tls.LoadX509KeyPair(f.certFile, f.keyFile); {
	case err == nil:
		f.last, f.problem = &pair, ""
	case err.Error() != f.problem:
		f.problem = err.Error()
		f.log.Warn("cannot read the TLS certificate again; the last good one stays in use", "file", f.certFile, "error", err)
	}
}
