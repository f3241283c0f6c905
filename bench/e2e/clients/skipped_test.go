package clients

import (
	"path/filepath"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestRestoreSaysWhatItSkipped(t *testing.T) {
	t.Parallel()
	n, file := harness.NodeFor(t, harness.Options{}), filepath.Join(t.TempDir(), "backup")
	setPlan(t, n, "1000/calendar year")
	callAll(t, n, "RATELIMIT user# s LIMIT 100 1h COST 5", "SET gone x")
	mustOperate(t, n, "backup", file)
	callAll(t, n, "RATELIMIT.RESET user1 s POLICY plan", "RATELIMIT.RESET user2 s", "DEL gone",
		"RATELIMIT user2 s LIMIT 100 1h", "RATELIMIT.REFUND user3 s LIMIT 100 1h")

	wantText(t, mustOperate(t, n, "restore", file), "Restored 38 counts", "Skipped 3 that this cluster reset or deleted",
		"user1, policy plan", "user2, service s, policy default", "the key gone")
	wantText(t, mustOperate(t, n, "restore", file, "--json"), `"counts":38,`, `"expired":0,"reset":3,`)

	// The sample is over a year old. Only five values of each user have no end.
	old := filepath.Join(secondSamples, "backup")
	wantText(t, mustOperate(t, n, "restore", old, "--keep-rules"), "Restored 100 counts", "that expired since the backup")
}
