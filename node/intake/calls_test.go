package intake

import (
	"log/slog"
	"sync"
	"testing"
)

// One call's generous allowance can bring the count to 0 just as another opens.
func TestCallsThatOverlapAreNotTakenForDropped(t *testing.T) {
	local := localAddr{conn: &conn{port: New(10, slog.Default()), sender: &sender{}}}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 100_000 {
				if CallOpened(local) {
					t.Error("a call was refused")
					return
				}
				CallReceived(local, 1<<20, true)
			}
		})
	}
	callers.Wait()
	local.conn.release()
	if !CallOpened(local) {
		t.Error("a dropped connection's call was taken")
	}
}
