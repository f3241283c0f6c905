// Package custody decides who holds each partition, and moves keys between nodes so that counts survive.
//
// It is a state machine: link events, frames and ticks go in, frames come out. It has no sockets, clocks or
// goroutines, so a seeded simulation drives the same code as a real node.
//
// Placement is only a target; possession decides. Every node tells each peer its role in each partition: its claim.
//
//	none      It has no copy.
//	holder    It has a whole copy that nobody keeps up to date.
//	replica   It has a whole copy, and the primary's stream of writes.
//	passing   It has sent the token, and awaits word of it.
//	primary   It has the token, which is the right to decide.
//
//	From          To       When
//	none, holder  replica  A primary's export has arrived whole, and has every write of the old copy.
//	none, holder  primary  Takeover: no primary is in sight, and this node has the most advanced copy in sight.
//	replica       primary  Hand-off: the token has come down the stream, behind every write.
//	replica       holder   The stream or its link has ended.
//	primary       passing  It has sent the token to a replica; or, with all its keys, to a rival primary (a yield).
//	primary       holder   It was frozen, or is stopping.
//	passing       replica  The token was taken. The stream now runs the other way.
//	passing       holder   The rival has merged its keys, or the link has ended.
//	passing       primary  The token was refused.
//	holder        none     The primary has seen all its writes, and has enough other copies.
//
// A holder with writes that the primary has not seen contributes its keys, and the primary merges them. Callers stay
// with their primary until a rival has merged its keys, so no side's count goes down.
//
// A primary also tells its shard what it may lack (doubt.go), and says when a reply that waits for a copy may go (wait.go).
//
// A Machine is for one goroutine at a time, except for Decides. It locks shards itself, so the caller holds none.
package custody
