package command

import (
	"encoding/binary"
	"math/bits"
)

// zeros turns eight digits into their text.
const zeros = 0x3030303030303030

// Digits is the text of a number below MaxDigits, in two words that have its first byte in their lowest bits.
type Digits struct {
	First, Second uint64
	Length        int
}

// MaxDigits is the first number that Digits cannot hold.
const MaxDigits = 1e16

// Set formats a number, several times faster than strconv.
func (d *Digits) Set(n uint64) {
	if n < 1e8 {
		d.First, d.Length = shortDigits(uint32(n))
		return
	}
	high, length := shortDigits(uint32(n / 1e8))
	low, highBits := eightDigits(uint32(n%1e8))|zeros, uint(8*length)
	d.First, d.Second, d.Length = high|low<<highBits, low>>(64-highBits), length+8
}

func shortDigits(n uint32) (text uint64, length int) {
	digits := eightDigits(n)
	leadingBits := uint(bits.TrailingZeros64(digits|1<<56)) &^ 7
	return (digits | zeros) >> (leadingBits & 63), int(8 - leadingBits/8)
}

// appendDigits appends a number below MaxDigits.
func appendDigits(out []byte, n uint64) []byte {
	var d Digits
	d.Set(n)
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(out, d.First), d.Second)[:len(out)+d.Length]
}

// eightDigits gives the decimal digits of n, one a byte, the most significant in the lowest.
func eightDigits(n uint32) uint64 {
	millions, thousands := n/1e6, n/1e3
	return uint64(threeDigits[millions])>>8 | uint64(threeDigits[thousands-millions*1e3])<<16 | uint64(threeDigits[n-thousands*1e3])<<40
}

var threeDigits = func() (table [1000]uint32) {
	for n := range uint32(len(table)) {
		table[n] = n/100 | n/10%10<<8 | n%10<<16
	}
	return table
}()
