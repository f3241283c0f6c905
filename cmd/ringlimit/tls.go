package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/ringlimit/ringlimit/resp/keypair"
)

// tlsConfig is nil if the client port is to be plain TCP.
func (f *serveCommand) tlsConfig(log *slog.Logger) (config *tls.Config, err error) {
	if f.TLSCertFile == "" {
		return nil, nil
	}
	pair, err := keypair.Open(f.TLSCertFile, f.TLSKeyFile, log)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
	}
	config = &tls.Config{
		GetCertificate:              func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Current(), nil },
		DynamicRecordSizingDisabled: true, // a pipeline's replies go out in one record, and so one system call
	}
	if f.TLSCACertFile != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = keypair.ReadAuthority(f.TLSCACertFile)
	}
	return config, err
}
