// Package auth checks the passwords of the client port and of the HTTP port.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
)

// Passwords are the ones that clients may use: more than one while they are rotated, and none if no password is needed.
type Passwords []string

// Match takes the same time however much of a password was guessed.
func (p Passwords) Match(given []byte) bool {
	matches, givenSum := 0, sha256.Sum256(given)
	for _, password := range p {
		sum := sha256.Sum256([]byte(password))
		matches |= subtle.ConstantTimeCompare(sum[:], givenSum[:])
	}
	return matches == 1
}
