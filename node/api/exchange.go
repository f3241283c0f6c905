package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/resp"
)

const (
	// keptBytes is the largest buffer that an exchange keeps for the next. So little is not charged for.
	keptBytes = 4 << 10
	// flushBytes is how much of a reply is built before it is sent.
	flushBytes = 32 << 10
)

var jsonType = []string{"application/json"}

// An exchange is one request and its reply. It is the budget's client for them.
type exchange struct {
	server *resp.Server
	batch  *node.Batch
	// The buffers are the request's body, RESP on its way to or from a session, and the unsent part of the reply.
	body, wire, out []byte
	visit
}

// A visit is the part of an exchange that is not kept.
type visit struct {
	w          http.ResponseWriter
	r          *http.Request
	credential *auth.Credential
	account    *budget.Account
	call       call          // of a check or a peek
	session    *resp.Session // while it runs
	replies    io.Writer     // of the session
	begun      bool          // some of the reply has been sent
}

func newExchange(server *resp.Server) *exchange {
	return &exchange{server: server, batch: server.Node.NewBatch()}
}

func (x *exchange) serve(w http.ResponseWriter, r *http.Request, by *auth.Credential, handle func(*exchange) error) {
	x.visit = visit{w: w, r: r, credential: by}
	x.account = x.server.Node.Budget.Open(x)
	defer x.close()
	w.Header()["Content-Type"] = jsonType
	if r.Method == http.MethodGet { // a page can ask for one without saying so
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
	}
	switch err := handle(x); {
	case err == nil:
		_, _ = w.Write(x.out) // it fails only if the client has gone
	case x.begun:
		panic(http.ErrAbortHandler) // so that half a reply cannot pass for a whole one
	default:
		Refuse(w, statusOf(err), err.Error())
	}
}

func (x *exchange) close() {
	x.account.Close()
	x.body, x.wire, x.out, x.visit = emptied(x.body), emptied(x.wire), emptied(x.out), visit{}
}

func emptied(buffer []byte) []byte {
	if cap(buffer) > keptBytes {
		return nil
	}
	return buffer[:0]
}

// readBody takes memory only as the bytes come.
func (x *exchange) readBody(maxBytes int) error {
	if x.r.ContentLength > int64(maxBytes) {
		return tooLarge(maxBytes)
	}
	expected := maxBytes
	if x.r.ContentLength >= 0 {
		expected = int(x.r.ContentLength)
	}
	for {
		if len(x.body) == cap(x.body) {
			if err := x.resize(&x.body, min(2*len(x.body)+keptBytes, expected+1)); err != nil {
				return err
			}
		}
		n, err := x.r.Body.Read(x.body[len(x.body):cap(x.body)])
		x.body = x.body[:len(x.body)+n]
		switch {
		case len(x.body) > maxBytes:
			return tooLarge(maxBytes)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("ERR cannot read the body: %w", err)
		}
	}
}

// resize charges for one of the exchange's buffers before it takes the memory.
func (x *exchange) resize(buffer *[]byte, size int) error {
	x.account.Add(size)
	err := x.account.Pace()
	if err == nil {
		*buffer = append(make([]byte, 0, size), *buffer...)
	}
	x.account.Add(-size)
	x.account.Measure()
	return err
}

// appendWire adds to the wire buffer, within the budget.
func (x *exchange) appendWire(parts ...[]byte) error {
	size := len(x.wire)
	for _, part := range parts {
		size += len(part)
	}
	if size > cap(x.wire) {
		if err := x.resize(&x.wire, max(size+keptBytes/2, cap(x.wire)*3/2)); err != nil {
			return err
		}
	}
	for _, part := range parts {
		x.wire = append(x.wire, part...)
	}
	return nil
}

// run has a session answer commands.
func (x *exchange) run(db uint8, commands []byte, replies io.Writer) {
	x.replies = replies
	x.session = x.server.NewSession(resp.Guest{Addr: x.Addr(), DB: db, Credential: x.credential, Account: x.account, Replies: replies})
	x.session.Run(commands)
	x.session = nil
}

// flushIfFull waits for the client to take a long reply so far. One that does not may be closed, as on the Redis port.
func (x *exchange) flushIfFull() error {
	if len(x.out) < flushBytes {
		return nil
	}
	x.account.Measure()
	sent := make(chan struct{})
	defer close(sent)
	account := x.account
	defer time.AfterFunc(budget.Patience, func() { watchStalled(account, sent) }).Stop()
	_, err := x.w.Write(x.out)
	x.out, x.begun = x.out[:0], true
	return err
}

func watchStalled(account *budget.Account, sent <-chan struct{}) {
	for tick := time.Tick(time.Second); ; {
		account.EvictIfHogging()
		select {
		case <-sent:
			return
		case <-tick:
		}
	}
}

// Addr implements command.Sender.
func (x *exchange) Addr() string { return x.r.RemoteAddr }

// HeldBytes implements budget.Holder.
func (x *exchange) HeldBytes() int {
	bytes := x.batch.HeldBytes()
	for _, buffer := range [...][]byte{x.body, x.wire, x.out} {
		if cap(buffer) > keptBytes {
			bytes += cap(buffer)
		}
	}
	if x.session != nil {
		bytes += x.session.HeldBytes()
	}
	return bytes
}

// Send implements budget.Client. Only a session has replies long enough.
func (x *exchange) Send(piece []byte) error {
	_, err := x.replies.Write(piece)
	return err
}

// Evict implements budget.Client.
func (x *exchange) Evict(heldBytes int64) {
	control, now := http.NewResponseController(x.w), time.Now()
	_, _ = control.SetReadDeadline(now), control.SetWriteDeadline(now) // they fail only on a closed connection
	go x.server.Log.Warn("closed a client that held too much of --maxmemory-clients", "client", x.Addr(), "bytes", heldBytes)
}
