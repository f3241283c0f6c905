package live

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/ringlimit/ringlimit/node/rules"
)

// protocolVersion starts every request. Requests may be added within a version.
const protocolVersion = 2

// The requests between nodes.
const (
	askStatus  = 'h' // -> a status
	askReplica = 'p' // a step of a pull
	askToMerge = 'm' // a small change to the replica
	askToPull  = 'n' // a large change is waiting
	askRefresh = 'r' // the database has changed
	askKept    = 'k' // -> what is in force in the place of the database's bad rows
	askToQueue = 'q' // a turn -> the one before it
	askTurnEnd = 'e' // a turn -> once that is over, the writes seen
)

var errUnknownRequest = errors.New("unknown rule sync request")

type status struct {
	Source        string     `json:"source"`
	Location      string     `json:"location"`
	Joined        bool       `json:"joined"`
	ReplicaDigest uint64     `json:"replica"`
	SourceDigest  uint64     `json:"rules"`
	Seen          rules.Seen `json:"seen"`
	OffersKept    bool       `json:"offers_kept,omitempty"`
}

func message(kind byte, body []byte) []byte { return append([]byte{protocolVersion, kind}, body...) }

func (r *Rules) status() status {
	replica := r.replica.Table()
	return status{
		Source: r.kind, Location: r.location, Joined: r.cluster.Joined(), ReplicaDigest: replica.Digest(),
		SourceDigest: r.Set().Stored.Digest(), Seen: replica.Marks().Seen(), OffersKept: r.offersKept(),
	}
}

func (r *Rules) offersKept() bool { return r.database != nil && r.database.Offers() }

// Answer serves a request from a peer.
func (r *Rules) Answer(ctx context.Context, request []byte) ([]byte, error) {
	if len(request) < 2 || request[0] != protocolVersion {
		return nil, errUnknownRequest
	}
	switch body := request[2:]; request[1] {
	case askStatus:
		return json.Marshal(r.status())
	case askReplica:
		return r.replica.Answer(body)
	case askToMerge:
		return nil, r.replica.Merge(body)
	case askToPull:
		r.peers.syncSoon()
		return nil, nil
	case askToQueue, askTurnEnd:
		return r.answerAbout(ctx, request[1], body)
	case askKept:
		if !r.offersKept() {
			return nil, nil
		}
		return r.database.Kept(), nil
	case askRefresh:
		if r.database == nil {
			return nil, nil
		}
		ctx, cancel := context.WithTimeout(ctx, tellTimeout)
		defer cancel()
		return nil, r.database.Refresh(ctx)
	}
	return nil, errUnknownRequest
}
