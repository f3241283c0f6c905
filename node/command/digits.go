package command

import (
	"encoding/binary"
	"math/bits"
)

// zeros turns eight digits into their text.
const zeros = 0x3030303030303030

// Digits gives the text of a number below 100,000,000, with its first byte in the lowest bits.
func Digits(n uint32) (text uint64, length int) {
	digits := eightDigits(n)
	leadingBits := uint(bits.TrailingZeros64(digits|1<<56)) &^ 7
	return (digits | zeros) >> (leadingBits & 63), int(8 - leadingBits/8)
}

// appendDigits appends a number below 10^16, several times faster than strconv.
func appendDigits(out []byte, n uint64) []byte {
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(appendDigits(out, n/1e8), eightDigits(uint32(n%1e8))|zeros)
	}
	text, length := Digits(uint32(n))
	return binary.LittleEndian.AppendUint64(out, text)[:len(out)+length]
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
