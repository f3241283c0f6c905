// Package secret turns the cluster secret into keys. Each use of the secret has
// a key of its own, so that a message of one protocol means nothing in another.
package secret

import (
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/sha256"
)

// stretchRounds slows the guessing of a weak secret from captured traffic, at a
// cost that a restarting node does not notice.
const stretchRounds = 20_000

// Derive returns the 32-byte key for one purpose, by PBKDF2 and then HKDF, both
// with SHA-256. It takes some milliseconds: call it at start-up and keep the key.
func Derive(secret, purpose string) []byte {
	root := must(pbkdf2.Key(sha256.New, secret, []byte("ringlimit cluster secret v1"), stretchRounds, sha256.Size))
	return must(hkdf.Expand(sha256.New, root, purpose, sha256.Size))
}

// must panics on an error, which only unsupported key sizes cause.
func must(key []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return key
}
