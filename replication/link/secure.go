package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"github.com/ringlimit/ringlimit/ring/secret"
)

// ErrWrongSecret is why a link to a node with another secret fails, at either end.
var ErrWrongSecret = errors.New("the two nodes have different --cluster-secret values")

// Secure returns the TLS 1.3 configuration for both ends of a link. Each secret gives an Ed25519 key: a node
// proves that it has the first, and accepts a peer that proves any. With no secret the key is the same everywhere.
func Secure(secrets []string) (*tls.Config, error) { return secure(secrets, "peer link") }

// regionServerName is what a node of another region asks for in its handshake.
const regionServerName = "region"

// AdmitRegions makes a configuration from Secure accept other regions too, which prove secrets of their own.
// It returns the configuration with which to dial them.
func AdmitRegions(members *tls.Config, secrets []string) (*tls.Config, error) {
	regions, err := secure(secrets, "region link")
	if err != nil {
		return nil, err
	}
	regions.ServerName = regionServerName
	members.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == regionServerName {
			return regions, nil
		}
		return nil, nil
	}
	return regions, nil
}

// FromRegion reports whether the other end of an accepted link came as a node of another region, and not as a member.
func (l *Link) FromRegion() bool { return l.conn.ConnectionState().ServerName == regionServerName }

func secure(secrets []string, purpose string) (*tls.Config, error) {
	if len(secrets) == 0 {
		secrets = []string{""}
	}
	var keys []ed25519.PrivateKey
	for _, s := range secrets {
		keys = append(keys, ed25519.NewKeyFromSeed(secret.Derive(s, purpose)))
	}
	var blank x509.Certificate
	certificate, err := x509.CreateCertificate(rand.Reader, &blank, &blank, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no name or issuer to check: the peer's key is what is verified, below.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			theirs := state.PeerCertificates[0].PublicKey
			if !slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool { return key.Public().(ed25519.PublicKey).Equal(theirs) }) {
				return ErrWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}

// explain names the cause when it was the other end that refused our key.
func explain(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && op.Err.Error() == "tls: bad certificate" {
		return ErrWrongSecret
	}
	return err
}
