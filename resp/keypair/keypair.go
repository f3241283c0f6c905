// Package keypair keeps a TLS certificate in step with its files, so that renewing it needs no restart.
package keypair

import (
	"crypto/tls"
	"sync"
	"time"
)

const readInterval = time.Second

// A Files is a certificate and its key.
type Files struct {
	certFile, keyFile string

	mu       sync.Mutex // guards the rest
	last     *tls.Certificate
	nextRead time.Time
}

// Open reads the pair for the first time.
func Open(certFile, keyFile string) (*Files, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &Files{certFile: certFile, keyFile: keyFile, last: &pair}, err
}

// Current reads the files at most once a second, and keeps the last good pair while they are half replaced.
func (f *Files) Current() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := time.Now(); now.After(f.nextRead) {
		f.nextRead = now.Add(readInterval)
		if pair, err := tls.LoadX509KeyPair(f.certFile, f.keyFile); err == nil {
			f.last = &pair
		}
	}
	return f.last
}
