package backup

import (
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func TestACountWithSeveralPartsIsOneCount(t *testing.T) {
	var w op.Writer
	var ops []byte
	for _, o := range []op.Op{
		{User: []byte("a"), ID: 1000, Dot: op.Dot{Origin: 1}},
		{User: []byte("a"), ID: 2000, Dot: op.Dot{Origin: 1}},
		{User: []byte("a"), ID: 1000, Dot: op.Dot{Origin: 2}},
		{User: []byte("b"), ID: 1000, Dot: op.Dot{Origin: 2}},
		{User: []byte("c"), ID: 1000, Dot: op.Dot{Origin: 2}, Mark: true},
	} {
		o.Action, o.Type, o.DeadlineMs = op.Put, op.Window, 100*int64(o.Dot.Origin)
		ops = w.Append(ops, &o)
	}
	for afterMs, want := range map[int64]int{0: 3, 100: 2, 200: 0} {
		if got := countsIn(ops, afterMs); got != want {
			t.Errorf("got %d counts that last beyond %d, want %d", got, afterMs, want)
		}
	}
}
