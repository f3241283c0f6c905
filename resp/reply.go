package resp

import (
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/values"
)

func (c *conn) ok()              { c.out = redcon.AppendOK(c.out) }
func (c *conn) simple(s string)  { c.out = redcon.AppendString(c.out, s) }
func (c *conn) integer(n int)    { c.out = redcon.AppendInt(c.out, int64(n)) }
func (c *conn) array(length int) { c.out = redcon.AppendArray(c.out, length) }

func (c *conn) bulk(texts ...string) {
	for _, text := range texts {
		c.out = redcon.AppendBulkString(c.out, text)
	}
}

func (c *conn) simples(texts ...string) {
	c.array(len(texts))
	for _, text := range texts {
		c.simple(text)
	}
}

// pairs starts a map, which RESP2 writes as a flat array.
func (c *conn) pairs(n int) {
	if c.resp3 {
		c.out = append(strconv.AppendInt(append(c.out, '%'), int64(n), 10), "\r\n"...)
	} else {
		c.array(2 * n)
	}
}

func (c *conn) null() {
	c.out = values.AppendNull(c.out, c.resp3)
}
