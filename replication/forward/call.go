package forward

import "time"

// MaxCalls bounds the calls of one Job.
const MaxCalls = 4096

// An Outcome is how far a call has got.
type Outcome uint8

// The outcomes.
const (
	Pending  Outcome = iota // it has not run; when its job is done, it found no node to decide it
	Answered                // Reply is set
	Unknown                 // it may have run, and will not be tried again
	Deferred                // it has not run, as the replies before it are long; send it again when those are written
	outcomes
)

// A Call is a request for whichever node decides its partition.
type Call struct {
	Partition int
	// Once is for a call that must not run twice even if its partition is taken over while it is in flight.
	Once    bool
	Outcome Outcome
	Request []byte
	Reply   []byte

	index int  // among the calls of the entry node's job
	doubt Boot // the first node that was sent the call and gave no answer, or 0
}

// A Server runs calls on this node.
type Server interface {
	// Serve answers, in order, the calls whose partitions this node decides. Once it has passed over a call, it passes
	// over the later ones of that partition. The calls come from one job. Replies are good until the next Serve.
	// sentAt is the Job's.
	//
	// If finish is not nil, the outcomes are final only when it has returned. It runs beside later calls of Serve, so
	// its replies must be good for as long.
	Serve(calls []*Call, sentAt time.Duration) (finish func())
	// Release says that the replies of the last Serve have been copied. It must not wait.
	Release()
}
