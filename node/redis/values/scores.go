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

func replyScore(c *command.Call, score float64) {
	var room [32]byte
	c.Double(command.AppendDouble(room[:0], score))
}
