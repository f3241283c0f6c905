package keypair

import (
	"crypto/x509"
	"fmt"
	"os"
)

// ReadAuthority reads the PEM certificates of an authority to trust.
func ReadAuthority(file string) (*x509.CertPool, error) {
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
