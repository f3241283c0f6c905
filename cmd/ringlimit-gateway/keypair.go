package main

import (
	"crypto/tls"
	"sync"
	"time"
)

// A keyPair is a certificate that follows its files, so that renewing it needs no restart.
type keyPair struct {
	certFile, keyFile string

	mu       sync.Mutex // guards the rest
	last     *tls.Certificate
	nextRead time.Time
}

func openKeyPair(certFile, keyFile string) (*keyPair, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &keyPair{certFile: certFile, keyFile: keyFile, last: &pair}, err
}

// current reads the files at most once a second, and keeps the last good pair while they are half replaced.
func (k *keyPair) current() *tls.Certificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	if now := time.Now(); now.After(k.nextRead) {
		k.nextRead = now.Add(time.Second)
		if pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile); err == nil {
			k.last = &pair
		}
	}
	return k.last
}
