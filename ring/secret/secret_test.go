package secret

import (
	"bytes"
	"encoding/hex"
	"testing"
)

// Releases that derive different keys cannot form a cluster. The value comes
// from Python's hashlib and hmac.
func TestDerive(t *testing.T) {
	key := Derive("open sesame", "gossip")
	if got := hex.EncodeToString(key); got != "a63a4ac69688dc21508f3becfae26d17bbf011c86290bccb2d668a146c426780" {
		t.Errorf("key = %s", got)
	}
	if bytes.Equal(key, Derive("open sesame", "links")) || bytes.Equal(key, Derive("open sesam", "gossip")) {
		t.Error("another purpose or secret gave the same key")
	}
}
