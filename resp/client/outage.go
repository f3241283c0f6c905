package client

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The starts of the replies of a store that cannot decide now. "ERR " may come first.
const (
	replyUnavailable = "unavailable:"
	replyUnknownID   = "unavailable: unknown id" // to a settlement, while copies are out of reach
	replyFull        = "OOM"
)

// repliesAtTheDoor are those of a node that has not looked at the command.
var repliesAtTheDoor = []string{"LOADING", "TRYAGAIN", "CLUSTERDOWN", "max number of clients"}

func isReply(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// isOutage tells a store that is away from a call that is wrong. A reply that is not known to be the former counts
// as the latter, so that it cannot fail open.
func isOutage(err error) bool {
	if _, replied := errors.AsType[redis.Error](err); !replied {
		return !errors.Is(err, redis.ErrClosed)
	}
	return isReply(err, replyUnavailable, replyFull) || isReply(err, repliesAtTheDoor...)
}

func isFull(err error) bool { return isReply(err, replyFull) }

// isAboutOneCall tells an outage of one count or id from that of a node, whose other calls need not suffer for it.
func isAboutOneCall(err error) bool { return isReply(err, replyFull, replyUnknownID) }

// mayPassLater reports whether a debt is worth another try. A wrong password may be put right.
func mayPassLater(err error) bool {
	return errors.Is(err, ErrUnavailable) || redis.IsAuthError(err) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// mayLeaveTrace reports whether a command that was handed to go-redis may have changed anything, though it failed.
func (c *call) mayLeaveTrace(err error) bool {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return false
	}
	if isFull(err) || isReply(err, replyUnavailable) && strings.HasSuffix(strings.TrimSpace(err.Error()), "it was not run") {
		// That is said of one slot. The others give back the charge of a plain call.
		return c.op != opAllow || c.id != "" || c.forcesAny()
	}
	return mayPassLater(err) && !redis.IsAuthError(err) && !errors.Is(err, redis.ErrPoolTimeout) &&
		!isReply(err, replyUnknownID) && !isReply(err, repliesAtTheDoor...)
}
