package link

import (
	"errors"
	"net"
	"sync"
	"testing"
	"time"
)

// pair returns the two ends of a link with no buffer between them.
func pair(t *testing.T) (sender, receiver *Link) {
	config, err := Secure(nil)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]*Link
	var opening sync.WaitGroup
	near, far := net.Pipe()
	for i, conn := range []net.Conn{near, far} {
		opening.Go(func() {
			var err error
			if ends[i], err = Open(t.Context(), conn, config, i == 0, Hello{Boot: 1}, Timing{time.Minute, time.Minute}); err != nil {
				t.Error(err)
			}
		})
	}
	if opening.Wait(); t.Failed() {
		t.FailNow()
	}
	t.Cleanup(func() { ends[0].Close(net.ErrClosed); ends[1].Close(net.ErrClosed) })
	return ends[0], ends[1]
}

const burstFrames = 3 * maxQueuedBytes >> 20

func TestPulledBurstWaitsItsTurnAndLetsOtherFramesBy(t *testing.T) {
	sender, receiver := pair(t)
	left := burstFrames
	sender.Pull(FirstKind, func(dst []byte) []byte {
		if left--; left < 0 {
			return dst
		}
		sender.Wake()
		return append(dst, make([]byte, 1<<20)...)
	})
	sender.Send(FirstKind+1, nil)
	for i := range burstFrames + 1 {
		kind, _, err := receiver.Read()
		if err != nil {
			t.Fatalf("frame %d: %v; the sender has %v", i, err, sender.Err())
		}
		if kind != FirstKind && i > 1 {
			t.Errorf("the frame that was sent waited behind %d that were pulled", i)
		}
	}
}

func TestPeerThatTakesNothingIsCutOff(t *testing.T) {
	sender, _ := pair(t)
	frame := make([]byte, 1<<20)
	for range burstFrames {
		sender.Send(FirstKind, frame)
	}
	if !errors.Is(sender.Err(), errBacklog) {
		t.Errorf("the link has error %v", sender.Err())
	}
}
