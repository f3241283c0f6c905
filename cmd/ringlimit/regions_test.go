package main

import (
	"strings"
	"testing"
)

func TestARegionBeyondLoopbackNeedsAClusterSecret(t *testing.T) {
	f := serveCommand{Bind: "192.0.2.1", Port: 6379}
	f.PeerRegion = []string{"us=192.0.2.2:6379"}
	if _, err := f.addresses(); err == nil || !strings.Contains(err.Error(), "--cluster-secret") {
		t.Errorf("without one: %v", err)
	}
	f.ClusterSecret = []string{"secret"}
	if at, err := f.addresses(); err != nil || at.peerBind != at.bind {
		t.Errorf("with one: %+v, %v", at, err)
	}
}

func TestRegionsJoinedByACommaAreRefused(t *testing.T) {
	f := regionFlags{Region: "eu", RegionSecret: []string{"secret"}, PeerRegion: []string{"us=a:6379,ap=b:6379"}}
	if err := f.checkRegions(nil); err == nil || !strings.Contains(err.Error(), "repeat the flag") {
		t.Errorf("got %v, and the seeds %v", err, f.regions.Seeds)
	}
}
