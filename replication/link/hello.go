package link

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// The peer protocol versions that this release speaks. Releases share a cluster if their ranges overlap;
// CHANGELOG.md says when those of adjacent releases do not.
const (
	OldestProtocol = 3
	Protocol       = 3
)

// Hello says who is at one end of a link. Every release must be able to read it, so a field keeps its type for good.
type Hello struct {
	Oldest      int      `json:"oldest"`
	Newest      int      `json:"newest"`
	Name        string   `json:"name"`
	Zone        string   `json:"zone"`
	Boot        uint64   `json:"boot"`
	Addr        string   `json:"addr"`
	ClientAddr  string   `json:"client_addr"`
	Replicas    int      `json:"replicas"`
	Seeks       uint64   `json:"seeks,omitempty"` // the boot that the dialing end is looking for
	Cluster     Identity `json:"cluster"`
	Knows       []string `json:"knows,omitempty"` // the members that it has saved
	Gone        []string `json:"gone,omitempty"`  // those of them that it saw leave or be replaced
	WallMs      int64    `json:"wall_ms"`
	Region      string   `json:"region,omitempty"`
	PeerRegions []string `json:"peer_regions,omitempty"`
}

// An Identity names a cluster, and says how firmly a node holds to it.
type Identity struct {
	ID       string `json:"id"`
	Firmness int    `json:"firmness"`
}

// Greetings is what the two ends of a link told each other.
type Greetings struct {
	Self, Peer Hello
	AheadMs    int64 // how far the peer's wall clock is ahead of ours
}

// A Refusal is the error for a node that has the secret, and with which this one cannot share a cluster.
type Refusal struct {
	Peer Hello
	Why  error
}

func (r *Refusal) Error() string { return fmt.Sprintf("the node %s %v", r.Peer.Name, r.Why) }
func (r *Refusal) Unwrap() error { return r.Why }

// greet returns only once its Hello is written, so that a peer which is refused learns why.
func (l *Link) greet(self Hello, timeout time.Duration) error {
	self.Oldest, self.Newest, self.WallMs = OldestProtocol, Protocol, time.Now().UnixMilli()
	l.Self = self
	sent := make(chan error, 1)
	go func() { sent <- l.writeHello(timeout) }()
	kind, payload, err := l.Read()
	if err != nil {
		return err
	}
	if kind != kindHello || json.Unmarshal(payload, &l.Peer) != nil || l.Peer.Boot == 0 {
		return errors.New("the peer's greeting is malformed")
	}
	l.AheadMs = l.Peer.WallMs - time.Now().UnixMilli()
	return cmp.Or(l.checkProtocol(), <-sent)
}

func (l *Link) writeHello(timeout time.Duration) error {
	hello, err := json.Marshal(l.Self)
	if err != nil {
		return err
	}
	_ = l.raw.SetWriteDeadline(time.Now().Add(timeout))
	defer func() { _ = l.raw.SetWriteDeadline(time.Time{}) }()
	_, err = l.conn.Write(append(appendHeader(nil, kindHello, len(hello)), hello...))
	return err
}

func (l *Link) checkProtocol() error {
	if l.Peer.Oldest <= Protocol && l.Peer.Newest >= OldestProtocol {
		return nil
	}
	return &Refusal{l.Peer, fmt.Errorf("speaks peer protocol %d and this node %d, so they cannot share a cluster: "+
		"stop all nodes, then start them all on one release (see CHANGELOG.md)", l.Peer.Newest, Protocol)}
}
