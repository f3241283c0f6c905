package command

import (
	"bytes"
	"math"
	"strconv"
)

// AppendDouble writes the shortest text that reads back as the same number, laid out as Redis does it.
// The number must not be NaN.
func AppendDouble(dst []byte, n float64) []byte {
	switch {
	case math.IsInf(n, 1):
		return append(dst, "inf"...)
	case math.IsInf(n, -1):
		return append(dst, "-inf"...)
	case n == math.Trunc(n) && math.Abs(n) <= math.MaxInt64/2 && n != 0:
		return strconv.AppendInt(dst, int64(n), 10)
	}
	var room [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(room[:0], n, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	// zeros is how many follow the digits in a whole number, or if negative, how many places follow the point.
	zeros := exponent - len(fraction)
	if zeros >= 0 && zeros < 8 || zeros < 0 && (zeros > -7 || max(exponent, -exponent) < 4) {
		return strconv.AppendFloat(dst, n, 'f', -1, 64)
	}
	dst = append(append(dst, mantissa...), 'e', power[0])
	return append(dst, bytes.TrimLeft(power[1:], "0")...)
}
