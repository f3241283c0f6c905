package harness

import (
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Decision is the reply to RATELIMIT and its variants.
type Decision struct {
	Allowed                                                bool
	Limit, Remaining, RetryAfterMS, ResetAfterMS, WindowMS int64
}

// Used returns how much of the limit is taken.
func (d Decision) Used() int64 { return d.Limit - d.Remaining }

// DecisionOf returns the reply to a finished command.
func DecisionOf(cmd *redis.Cmd) (Decision, error) {
	v, err := cmd.Int64Slice()
	if err != nil {
		return Decision{}, err
	}
	if len(v) != 6 {
		return Decision{}, fmt.Errorf("%v: want six integers", cmd)
	}
	return Decision{v[0] == 1, v[1], v[2], v[3], v[4], v[5]}, nil
}
