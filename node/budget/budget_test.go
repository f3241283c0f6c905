package budget

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

type client struct {
	*Account
	sent    bytes.Buffer
	holds   int
	evicted bool
}

func (c *client) Send(piece []byte) error { _, err := c.sent.Write(piece); return err }
func (c *client) HeldBytes() int          { return c.holds }
func (c *client) Evict(int64)             { c.evicted = true }

func open(b *Budget, held ...int) (clients []*client) {
	for _, bytes := range held {
		c := &client{holds: bytes}
		c.Account = b.Open(c)
		c.Measure()
		clients = append(clients, c)
	}
	return clients
}

func wantEvicted(t *testing.T, clients []*client, want ...int) {
	t.Helper()
	for i, c := range clients {
		if c.evicted != slices.Contains(want, i) {
			t.Errorf("client %d: evicted is %v", i, c.evicted)
		}
	}
}

func TestOnlyTheLargestAreEvictedAndOnlyAsManyAsNeeded(t *testing.T) {
	b := New(16 * mib)
	clients := open(b, 100, 6*mib, 5*mib, 4*mib)
	wantEvicted(t, clients)
	clients[0].Add(2 * mib)
	clients[0].Add(mib) // the first to go has yet to let go
	wantEvicted(t, clients, 1)
	for _, c := range clients {
		c.Close()
	}
	if stats := b.Stats(); stats.UsedBytes != 0 || stats.Evicted != 1 {
		t.Errorf("%+v", stats)
	}
}

func TestSmallClientsNeitherWaitNorGoWhenPeersFillTheBudget(t *testing.T) {
	b := New(16 * mib)
	b.ForPeer(nil).Add(17 * mib)
	clients := open(b, 1000, 20_000)
	if err := errors.Join(clients[1].Pace(), clients[1].Reserve(1000)); err != nil {
		t.Error(err)
	}
	wantEvicted(t, clients)
}

func TestALargeClientWaitsForTheEvictedToLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := open(New(16*mib), 10*mib, 7*mib)
		if err := clients[0].Pace(); !errors.Is(err, ErrEvicted) {
			t.Errorf("the evicted client got %v", err)
		}
		start := time.Now()
		time.AfterFunc(time.Millisecond, clients[0].Close)
		if err := clients[1].Pace(); err != nil || time.Since(start) != time.Millisecond {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}

func TestWorkTakesTurnsAndNobodyIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16 * mib)
		clients, turns := open(b, 0, 0, 0, 0), make(chan int, 4)
		for i, c := range clients {
			go func() {
				if err := c.Reserve(9 * mib); err != nil || b.Stats().UsedBytes != 9*mib {
					t.Errorf("%v, with %+v", err, b.Stats())
				}
				time.Sleep(2 * Patience)
				c.Release()
				turns <- i
			}()
			synctest.Wait()
		}
		for want := range clients {
			if got := <-turns; got != want {
				t.Errorf("client %d had turn %d", got, want)
			}
		}
		wantEvicted(t, clients)
	})
}

func TestIdleHoldersMakeWayForWorkInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients, start := open(New(16*mib), 7*mib, 6*mib, 0), time.Now()
		if err := clients[2].Reserve(8 * mib); err != nil || time.Since(start) < Patience {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		wantEvicted(t, clients, 0)
	})
}

func TestWorkDoesNotStartForAClientThatWasEvictedToMakeItsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16 * mib)
		clients := open(b, 7*mib, 6*mib)
		if err := clients[0].Reserve(8 * mib); !errors.Is(err, ErrEvicted) || b.Stats().UsedBytes != 13*mib {
			t.Errorf("%v, with %+v", err, b.Stats())
		}
	})
}

func TestSmallWorkPassesASlowReaderInACrowdedBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients, start := open(New(16*mib), 13*mib, 0, 0), time.Now()
		slow := clients[1]
		if err := errors.Join(slow.Reserve(mib/2), clients[2].Reserve(mib)); err != nil || time.Since(start) != 0 {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		wantEvicted(t, clients)
		slow.EvictIfHogging()
		wantEvicted(t, clients, 1)
	})
}

func TestASmallTurnAdmitsNoLargeWork(t *testing.T) {
	c := open(New(16*mib), 13*mib, 0)[1]
	if !c.TryReserve(1000) || c.TryReserve(mib) {
		t.Error("in a crowded budget, small work must pass and large work wait")
	}
}

func TestWorkThatCannotFitIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16 * mib)
		c := open(b, 0)[0]
		if err := c.Reserve(17 * mib); err == nil || !strings.Contains(err.Error(), "--maxmemory-clients is 16777216") {
			t.Error(err)
		}
		if err := errors.Join(c.Reserve(15*mib), b.ForPeer(nil).Reserve(2*mib)); !errors.Is(err, ErrBusy) {
			t.Error(err)
		}
	})
}

func TestSpillSendsEverythingInOrderAndKeepsLessThanAPiece(t *testing.T) {
	c := open(New(16*mib), 0)[0]
	var out, want []byte
	for i := range 100_000 {
		want = append(want, byte(i), byte(i>>8), byte(i>>16))
		out, _ = c.Spill(append(out, want[3*i:]...))
		if len(out) >= PieceBytes {
			t.Fatalf("%d bytes are kept", len(out))
		}
	}
	if !bytes.Equal(append(c.sent.Bytes(), out...), want) {
		t.Error("the pieces do not make the reply")
	}
}
