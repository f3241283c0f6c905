package node

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// A decisionText has room for the reply with the longest numbers, and for stores that overrun it. A byte indexes all of it.
type decisionText [256 + 12]byte

// appendDecision writes the six integers. By general-purpose formatting they would cost a quarter of a decision.
func appendDecision(out []byte, d *ringbuf.Decision) []byte {
	start := len(out)
	out = slices.Grow(out, len(decisionText{}))
	text := (*decisionText)(out[start:cap(out)])
	at := uint8(copy(text[:], "*6\r\n:0\r\n:"))
	if d.Allowed {
		text[5] = '1'
	}
	for _, n := range [...]int64{d.Limit, d.Remaining, d.RetryMs, d.ResetMs, d.WindowMs} {
		if uint64(n) < 1e8 {
			digits := eightDigits(uint64(n))
			zeroBits := uint(bits.TrailingZeros64(digits|1<<56)) &^ 7
			binary.LittleEndian.PutUint64(text[at:], (digits|0x3030303030303030)>>(zeroBits&63))
			at += uint8(8 - zeroBits/8)
		} else {
			at = uint8(len(strconv.AppendInt(text[:at], n, 10)))
		}
		binary.LittleEndian.PutUint32(text[at:], '\r'|'\n'<<8|':'<<16)
		at += 3
	}
	return out[:start+int(at)-1]
}

// eightDigits gives the decimal digits of n, one a byte, the most significant in the lowest. It splits all the lanes
// of a word at once: in halves of four digits, then of two, then of one.
func eightDigits(n uint64) uint64 {
	high := n * 109_951_163 >> 40 // n / 10000
	n = high | (n-high*10_000)<<32
	high = n * 10_486 >> 20 & 0x7f_0000_007f // each / 100
	n = high | (n-high*100)<<16
	high = n * 103 >> 10 & 0xf_000f_000f_000f // each / 10
	return high | (n-high*10)<<8
}
