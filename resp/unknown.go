package resp

import (
	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/values"
)

const quotedArgs = 3

// unknownCommand returns the error, in the words that clients' fallbacks look for.
func (c *conn) unknownCommand(args [][]byte) string {
	c.server.Node.NoteUnknown(args[0], c.addr())
	problem := "ERR unknown command " + node.Quote(args[0]) + ", with args beginning with: "
	for _, arg := range args[1:min(len(args), 1+quotedArgs)] {
		problem += node.Quote(arg) + " "
	}
	return problem + values.LeftOut
}
