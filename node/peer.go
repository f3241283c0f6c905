package node

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A peerServer runs forwarded calls as a batch of this node.
type peerServer struct {
	batch *Batch
	args  [][]byte
	last  *command.Command
}

func (n *Node) newPeerServer() *peerServer {
	s := &peerServer{batch: n.NewBatch()}
	s.batch.SetAccount(n.Budget.ForPeer())
	return s
}

// unreadable stands in for a call that this release cannot run.
var unreadable = &command.Command{Parse: func(*command.Call) error {
	return errors.New("ERR the key's node does not know this command; it may run an older release")
}}

// Serve implements forward.Server. The calls come from one client's batch, so they share a protocol and a database.
func (s *peerServer) Serve(calls []*forward.Call) {
	b := s.batch
	s.args = s.args[:0]
	for _, sent := range calls {
		fields := wire.NewReader(sent.Request)
		b.env.RESP3 = fields.Uint() == 3
		b.env.DB = uint8(fields.Below(command.Databases))
		unit := int32(fields.Uint())
		b.add(s.decode(&fields)).unit = unit
	}
	b.runFirstUnit()
	b.charge()
	for i, sent := range calls {
		if c := &b.calls[i]; c.answered() {
			sent.Outcome, sent.Reply = forward.Answered, b.replies[c.start:c.end]
		} else if i >= len(b.order) {
			sent.Outcome = forward.Deferred
		}
	}
	b.reset()
}

// Release is called once the replies have been copied.
func (s *peerServer) Release() { s.batch.Release() }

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
