package values

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
)

// parseScore reads a number as C's strtod does. inRange is false if it was rounded to infinity or to zero.
func parseScore(text []byte) (score float64, inRange, ok bool) {
	if n, ok := command.ParseInt(text); ok { // a time, as a rule
		return float64(n), true, true
	}
	mantissa, hex := text, bytes.ContainsAny(text, "xX")
	if hex && !bytes.ContainsAny(text, "pP") {
		text = append(text[:len(text):len(text)], "p0"...)
	} else if at := bytes.IndexAny(text, "eEpP"); at >= 0 && !hex {
		mantissa = text[:at]
	}
	score, err := strconv.ParseFloat(string(text), 64)
	if errors.Is(err, strconv.ErrSyntax) || math.IsNaN(score) || bytes.Contains(text, []byte("_")) {
		return 0, false, false
	}
	return score, err == nil && (score != 0 || !bytes.ContainsAny(mantissa, "123456789")), true
}

// appendScore writes the shortest text that reads back as a score, laid out as Redis does it.
func appendScore(dst []byte, score float64) []byte {
	switch {
	case math.IsInf(score, 1):
		return append(dst, "inf"...)
	case math.IsInf(score, -1):
		return append(dst, "-inf"...)
	case score == math.Trunc(score) && math.Abs(score) <= math.MaxInt64/2 && score != 0:
		return strconv.AppendInt(dst, int64(score), 10)
	}
	var room [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(room[:0], score, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	// zeros is how many follow the digits in a whole number, or if negative, how many places follow the point.
	if zeros := exponent - len(fraction); zeros >= 0 && zeros < 8 || zeros < 0 && (zeros > -7 || max(exponent, -exponent) < 4) {
		return strconv.AppendFloat(dst, score, 'f', -1, 64)
	}
	dst = append(append(dst, mantissa...), 'e', power[0])
	return append(dst, bytes.TrimLeft(power[1:], "0")...)
}

func replyScore(c *command.Call, score float64) {
	var room [32]byte
	c.Double(appendScore(room[:0], score))
}
