package link

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
	"time"
)

func TestOtherProtocolIsRefusedAfterOurGreetingHasGone(t *testing.T) {
	config, err := Secure(nil)
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	heard := make(chan string)
	go func() {
		old := Link{raw: far, conn: tls.Client(far, config)}
		old.Self = Hello{Oldest: 1, Newest: 1, Name: "old", Boot: 1}
		_ = old.writeHello(time.Minute)
		greeting := make([]byte, 1024)
		n, _ := old.conn.Read(greeting)
		heard <- string(greeting[:n])
	}()
	_, err = Open(t.Context(), near, config, false, Hello{Boot: 2}, Timing{time.Minute, time.Minute})
	if _, refused := errors.AsType[*Refusal](err); !refused || !strings.Contains(err.Error(), "old speaks peer protocol 1") {
		t.Errorf("got %v", err)
	}
	if greeting := <-heard; !strings.Contains(greeting, `"oldest":3`) {
		t.Errorf("the peer heard %q", greeting)
	}
}
