package link

import (
	"encoding/binary"
	"runtime"
	"time"
)

// A source makes frames of one kind at the moment when they can be written.
type source struct {
	kind  byte
	drain func(dst []byte) []byte
}

func appendHeader(dst []byte, kind byte, payloadBytes int) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(payloadBytes)), kind)
}

// Send queues a copy of a frame without waiting. It closes a link whose peer has fallen too far behind.
func (l *Link) Send(kind byte, payload []byte) {
	l.mu.Lock()
	full := len(l.queue)+len(payload) > maxQueuedBytes
	if l.err == nil && !full {
		l.queue = append(appendHeader(l.queue, kind, len(payload)), payload...)
	}
	l.mu.Unlock()
	if full {
		l.Close(errBacklog)
	}
	l.Wake()
}

// Pull makes every write end with a frame of what drain appends, if anything. That traffic waits with its owner,
// so a burst of it neither closes the link nor delays the frames of Send. A link has one such source.
func (l *Link) Pull(kind byte, drain func(dst []byte) []byte) {
	l.mu.Lock()
	l.source = source{kind, drain}
	l.mu.Unlock()
	l.Wake()
}

// Wake asks for a write soon. It never waits.
func (l *Link) Wake() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// write sends whatever has queued as soon as the connection is free, so frames share system calls under load.
func (l *Link) write(heartbeat time.Duration) {
	go l.beat(heartbeat)
	var batch []byte
	for range l.wake {
		// Goroutines that are ready to run may have more to send. With none, this costs a lone frame no time.
		runtime.Gosched()
		if cap(batch) > keptBufferBytes {
			batch = nil
		}
		l.mu.Lock()
		source, closed := l.source, l.err != nil
		batch, l.queue = l.queue, batch[:0]
		l.mu.Unlock()
		if closed {
			return
		}
		if batch = source.appendFrame(batch); len(batch) == 0 {
			continue
		}
		if _, err := l.conn.Write(batch); err != nil {
			l.Close(err)
		}
	}
}

func (s source) appendFrame(dst []byte) []byte {
	if s.drain == nil {
		return dst
	}
	start := len(dst)
	dst = s.drain(appendHeader(dst, s.kind, 0))
	payloadBytes := len(dst) - start - headerBytes
	if payloadBytes == 0 {
		return dst[:start]
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(payloadBytes))
	return dst
}

func (l *Link) beat(interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-l.done:
			l.Wake() // so that write ends
			return
		case <-ticks:
			l.Send(kindHeartbeat, nil)
		}
	}
}
