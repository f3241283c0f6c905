// Package backup is the nodes' side of `ringlimit backup` and `restore`: it reads and writes a partition's keys, a piece
// at a time, on whichever node is its primary.
//
// A node keeps nothing between pieces of a backup. If a partition moves meanwhile, its export begins again. That is
// harmless, as a piece can be restored any number of times.
package backup

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/upload"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// pieceBytes is about how much is read or written under one hold of a shard's lock. One large collection can exceed it.
const pieceBytes = 48 << 10

// pieceCopies is how many copies of a piece are made on its way to the client.
const pieceCopies = 7

var (
	errPiece = errors.New("ERR the piece is not from `ringlimit backup`")
	errFull  = errors.New("OOM the node that holds this partition is at --maxmemory; add memory or nodes, and restore again")
)

var readKeywords = command.Keywords{{Name: "partial", Option: 1}}

type service struct {
	clusterGaps  func() []string
	pager        scan.Pager
	export, join *command.Command
	staged       *upload.Store[struct{}] // the starts of pieces that are too long for one command
}

// Commands returns the rows. clusterGaps asks every node what an export may lack, so it is for the start and the end.
func Commands(clusterGaps func() []string) []*command.Command {
	s := &service{clusterGaps: clusterGaps, pager: scan.NewPager()}
	s.staged = upload.NewStore[struct{}](2*command.MaxReplyBytes, 0) // a restore that was cut short may have left one
	s.export = &command.Command{Name: "exportpiece", Arity: 3, Internal: true, Parse: command.LocatePartition, Run: s.exportPiece}
	s.join = &command.Command{
		Name: "importpiece", Arity: 3, Internal: true, Write: true, Parse: command.LocatePartition, Run: importPiece,
	}
	return []*command.Command{s.export, s.join, {
		Name: "ratelimit.backup", Arity: -2, Needs: auth.Admin, Write: true, Summary: "Serves `ringlimit backup` and `restore`.",
		Subcommands: []*command.Command{
			{Name: "read", Arity: -4, Run: s.read, Syntax: "<partition> <cursor> [PARTIAL]",
				Summary: "Returns the next cursor, which is empty at the end, and a piece."},
			s.staged.Subcommand("stage", auth.Admin, "Takes the start of a long piece."),
			{Name: "write", Arity: 6, Run: s.write, Syntax: "<id> <offset> <bytes> <partition>",
				Summary: "Takes a piece or its end, joins it into the counts, and says what it skipped."},
		},
	}}
}

// relay returns what the partition's primary replies to an internal command.
func relay(c *command.Call, row *command.Command, partition, argument []byte) (reply []byte) {
	return c.Node.DoEach(0, row, [][][]byte{{nil, partition, argument}})[0]
}

func (s *service) read(c *command.Call) (err error) {
	o := command.Options{Args: c.Args[4:]}
	for o.More() {
		if _, err := o.Next(readKeywords); err != nil {
			return err
		}
	}
	roomErr := c.Client.Account().WithRoom(pieceCopies*pieceBytes, func() { err = s.readPiece(c, o.Seen != 0) })
	return cmp.Or(roomErr, err)
}

func (s *service) readPiece(c *command.Call, partial bool) error {
	partition, cursor := c.Args[2], c.Args[3]
	var gaps scan.Gaps
	if string(partition) == "0" && len(cursor) == 0 {
		gaps.Add(s.clusterGaps()...)
	}
	reply, err := scan.Bulk(relay(c, s.export, partition, cursor))
	if err != nil {
		return err
	}
	fields := wire.NewReader(reply)
	piece, next := fields.Bytes(), fields.Bytes()
	gaps.AddLack(scan.ReadLack(&fields), scan.Running|scan.Ended, time.Now().UnixMilli())
	if string(partition) == strconv.Itoa(ring.Partitions-1) && len(next) == 0 {
		gaps.Add(s.clusterGaps()...)
	}
	return gaps.Reply(c, partial, func() {
		c.Bulk(next)
		c.Bulk(piece)
	})
}

// exportPiece replies with a piece, the next cursor and the shard's lack. A piece is how far the wall clock is ahead of
// the table's, and then ops.
func (s *service) exportPiece(c *command.Call) error {
	at, _ := s.pager.Resume(c.Shard, c.Args[2])
	piece := wire.AppendInt(make([]byte, 0, pieceBytes+1024), c.Clock.StepMs())
	piece, done := c.Shard.Export(piece, &at, pieceBytes)
	reply := wire.AppendBytes(wire.AppendBytes(nil, piece), s.pager.Cursor(c.Shard, at, done))
	c.Bulk(scan.LackOf(c.Shard).Append(reply))
	return nil
}

func (s *service) write(c *command.Call) (err error) {
	var piece []byte
	if id, offset := string(c.Args[2]), string(c.Args[3]); offset != "0" {
		if piece, err = s.staged.Take(id, offset); err != nil {
			return err
		}
	}
	if piece = append(piece, c.Args[4]...); len(piece) > command.MaxReplyBytes {
		return errPiece
	}
	c.Out = append(c.Out, relay(c, s.join, c.Args[5], piece)...)
	return nil
}
