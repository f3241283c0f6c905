package main

import "testing"

func TestDefaultRuleMemory(t *testing.T) {
	for _, c := range []struct{ hostMB, countsMB, wantMB int64 }{{256, 128, 80}, {1024, 512, 464}, {1024, 2048, 128}, {0, 64, 0}} {
		if got := defaultRuleMemory(c.hostMB<<20, c.countsMB<<20); got != c.wantMB<<20 {
			t.Errorf("%+v gave %d", c, got)
		}
	}
}
