package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"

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
		config.ClientCAs, err = readAuthority(f.TLSCACertFile)
	}
	return config, err
}

func readAuthority(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("certificate authority: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("certificate authority: %s has no PEM certificate in it", file)
	}
	return pool, nil
}
