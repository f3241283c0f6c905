package main

import (
	"strings"
	"testing"
)

func TestAWrongAddressDoesNotShowItsPassword(t *testing.T) {
	for _, text := range []string{"app:hunter2@127.0.0.1:6379", "redis://app:hunter2%@127.0.0.1:6379"} {
		if _, err := storeAddresses(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
