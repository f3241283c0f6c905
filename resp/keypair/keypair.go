// Package keypair keeps a TLS certificate in step with its files, so that renewing it needs no restart.
// It also reads the authorities that a peer is checked against.
package keypair

import (
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/ringlimit/ringlimit/node/watch"
)

// Files is a certificate and its key. Current returns the last good pair, also while the files are half replaced.
type Files = watch.Source[*tls.Certificate]

// Open reads the pair, and follows its files for as long as the process runs.
func Open(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	files, err := watch.Open(func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		return &pair, err
	}, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	go files.Run(context.Background(), func(err error) {
		if err != nil {
			log.Warn("cannot read the TLS certificate again; the last good one stays in use", "file", certFile, "error", err)
		} else {
			log.Info("TLS certificate renewed", "file", certFile)
		}
	})
	return files, nil
}
