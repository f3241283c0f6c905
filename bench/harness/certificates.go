package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates are PEM files for tests: an authority, and a certificate from it that serves
// both a server on loopback and a client.
type Certificates struct {
	CAFile, CertFile, KeyFile string

	authority tls.Certificate
	leaf      tls.Certificate
}

// NewCertificates writes a new authority and certificate into dir.
func NewCertificates(dir string) (*Certificates, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "ringlimit test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	c := &Certificates{
		CAFile:    filepath.Join(dir, "ca.pem"),
		CertFile:  filepath.Join(dir, "cert.pem"),
		KeyFile:   filepath.Join(dir, "key.pem"),
		authority: authority,
	}
	return c, errors.Join(writePEM(c.CAFile, "CERTIFICATE", authority.Leaf.Raw), c.Renew())
}

// Renew replaces the certificate and its key with new ones from the same authority.
func (c *Certificates) Renew() (err error) {
	c.leaf, err = issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &c.authority)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(c.leaf.PrivateKey)
	if err != nil {
		return err
	}
	return errors.Join(writePEM(c.KeyFile, "PRIVATE KEY", key), writePEM(c.CertFile, "CERTIFICATE", c.leaf.Leaf.Raw))
}

// Leaf returns the certificate that is in CertFile.
func (c *Certificates) Leaf() *x509.Certificate { return c.leaf.Leaf }

// ClientConfig trusts the authority, and shows the certificate to a server that asks for one.
func (c *Certificates) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.authority.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{c.leaf}, MinVersion: tls.VersionTLS12}
}

// issue signs template for a new key. With no authority the result signs itself.
func issue(template *x509.Certificate, authority *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
