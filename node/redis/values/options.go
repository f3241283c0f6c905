package values

import "github.com/ringlimit/ringlimit/node/command"

const (
	optionNX command.Option = 1 << iota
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
	optionChanged
	optionIncrement
	optionByScore
	optionByName
	optionReverse
	optionLimit
	optionWithScores

	comparisons = optionIfEqual | optionIfNotEqual | optionIfDigest | optionIfNotDigest
	expiries    = optionEX | optionPX | optionEXAT | optionPXAT
)
