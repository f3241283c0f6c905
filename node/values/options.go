package values

import "github.com/ringlimit/ringlimit/ringbuf"

// An option is a bit that stands for a keyword.
type option uint32

const (
	optionNX option = 1 << iota
	optionXX
	optionGT
	optionLT
	optionGet
	optionIfEqual
	optionIfNotEqual
	optionIfDigest
	optionIfNotDigest
	optionEX
	optionPX
	optionEXAT
	optionPXAT
	optionKeepTTL
	optionPersist
	optionENX
	optionByInt
	optionByFloat
	optionSaturate
	optionLeast
	optionMost

	comparisons = optionIfEqual | optionIfNotEqual | optionIfDigest | optionIfNotDigest
	expiries    = optionEX | optionPX | optionEXAT | optionPXAT
	withValue   = comparisons | expiries | optionByInt | optionByFloat | optionLeast | optionMost
)

// A keyword is an option of one command. It may not follow any of the options in excludes.
type keyword struct {
	text             string
	option, excludes option
}

// cutOption reads the first of args, and its value if it takes one. The option is 0 if it is unknown or out of place.
func cutOption(keywords []keyword, seen option, args [][]byte) (_ option, value []byte, rest [][]byte) {
	for i := range keywords {
		switch k := &keywords[i]; {
		case !ringbuf.IsKeyword(args[0], k.text) || seen&k.excludes != 0:
		case k.option&withValue == 0:
			return k.option, nil, args[1:]
		case len(args) > 1:
			return k.option, args[1], args[2:]
		}
	}
	return 0, nil, args
}
