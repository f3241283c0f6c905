package harness

import (
	"strings"
	"testing"
)

func TestClusterOnTakenPortsIsRefused(t *testing.T) {
	first := NodeFor(t, Options{})
	second, err := StartCluster(1, Options{Port: first.Port})
	if err == nil {
		second.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got error %v", err)
	}
}
