package node

import (
	"bytes"
	"errors"
	"time"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A peerServer runs forwarded calls as a batch of this node.
type peerServer struct {
	batch *Batch
	args  [][]byte
	last  *command.Command

	credential     *auth.Credential // the last that came, which spares reading it again
	credentialText []byte
}

func (n *Node) newPeerServer() *peerServer {
	s := &peerServer{batch: n.NewBatch()}
	s.batch.SetAccount(n.Budget.ForPeer(s.batch))
	return s
}

// unreadable stands in for a call that this release cannot run.
var unreadable = &command.Command{Parse: func(*command.Call) error {
	return errors.New("ERR the key's node does not know this command; it may run an older release")
}}

// Serve implements forward.Server. The calls come from one client's batch, so they share a protocol, a database and
// a credential.
func (s *peerServer) Serve(calls []*forward.Call, sentAt time.Duration) (finish func()) {
	b := s.batch
	s.args, b.env.Credential = s.args[:0], nil
	b.sentAt = b.node.Cluster.LastFreeze(sentAt).Earliest(sentAt)
	for _, sent := range calls {
		fields := wire.NewReader(sent.Request)
		head := wire.NewReader(fields.Bytes())
		b.env.RESP3 = head.Uint() == 3
		b.env.DB = uint8(head.Below(command.Databases))
		unit := int32(head.Uint())
		if head.More() {
			b.env.Credential = s.readCredential(&head)
		}
		if head.Err() != nil {
			fields.Fail()
		}
		b.add(s.decode(&fields)).unit = unit
	}
	b.runFirstUnit()
	b.account.Measure()
	for i, sent := range calls {
		if c := &b.calls[i]; c.answered() {
			sent.Outcome, sent.Reply = forward.Answered, b.replies[c.start:c.end]
		} else if i >= len(b.order) {
			sent.Outcome = forward.Deferred
		}
	}
	if await := b.beginCopies(); await != nil {
		finish = s.holdReplies(calls, await)
	}
	b.reset()
	return finish
}

// runFirstUnit is a round here that waits for room if it must, so that it reaches at least one unit.
func (b *Batch) runFirstUnit() {
	all := b.order
	if b.replies = b.runHere(b.replies[:0]); len(b.order) == 0 && len(all) > 0 {
		b.order, b.replies = all, nil // which had grown for the reply
		b.awaitRoom(&b.calls[all[0]])
		b.replies = b.runHere(b.replies)
	}
}

func (s *peerServer) readCredential(head *wire.Reader) *auth.Credential {
	if text := head.Bytes(); s.credential == nil || !bytes.Equal(text, s.credentialText) {
		fields := wire.NewReader(text)
		credential := auth.ReadBinary(&fields)
		if fields.Err() != nil {
			head.Fail()
			return credential
		}
		s.credential, s.credentialText = credential, bytes.Clone(text)
	}
	return s.credential
}

// holdReplies returns what waits for the copies that some calls have asked for. It does so itself if the replies are
// long, as those must stay within the batch's account.
func (s *peerServer) holdReplies(calls []*forward.Call, await func() bool) (finish func()) {
	b := s.batch
	var held []*forward.Call
	for i, sent := range calls {
		if c := &b.calls[i]; c.answered() && c.mayHaveAsked() {
			held = append(held, sent)
		}
	}
	finish = func() {
		if !await() {
			for _, sent := range held {
				sent.Outcome, sent.Reply = forward.Unknown, nil
			}
		}
	}
	if len(b.replies) >= budget.PieceBytes {
		finish()
		return nil
	}
	replies := bytes.Clone(b.replies)
	for i, sent := range calls {
		sent.Reply = replies[b.calls[i].start:b.calls[i].end]
	}
	return finish
}

// Release is called once the replies have been copied.
func (s *peerServer) Release() { s.batch.release() }

func (s *peerServer) decode(fields *wire.Reader) (*command.Command, [][]byte) {
	first := len(s.args)
	for fields.More() {
		s.args = append(s.args, fields.Bytes())
	}
	args := s.args[first:]
	if fields.Err() != nil || len(args) == 0 {
		return unreadable, nil
	}
	if s.last == nil || s.last.Name != string(args[0]) {
		s.last = s.batch.node.Commands.FindForPeer(args[0])
	}
	if s.last == nil || !s.last.Accepts(len(args)) {
		return unreadable, nil
	}
	return s.last, args
}
