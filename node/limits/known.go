package limits

import "github.com/ringlimit/ringlimit/node/decide"

// knownOptions spares a plain call the reading of its options, which are mostly those of the call before.
type knownOptions struct {
	text  []byte
	ends  []int // of each word in text
	plain decide.Plain
}

// find returns nil if the words must be read.
func (k *knownOptions) find(words [][]byte) *decide.Plain {
	if len(words) == 0 {
		return &decide.Bare
	}
	if len(words) != len(k.ends) {
		return nil
	}
	start := 0
	for i, end := range k.ends {
		if string(words[i]) != string(k.text[start:end]) {
			return nil
		}
		start = end
	}
	return &k.plain
}

// maxKnownBytes bounds what is kept. A number can have any count of leading zeros.
const maxKnownBytes = 256

// keep says which words plain is for.
func (k *knownOptions) keep(words [][]byte) {
	k.text, k.ends = k.text[:0], k.ends[:0]
	for _, word := range words {
		if len(k.text)+len(word) > maxKnownBytes {
			k.ends = k.ends[:0]
			return
		}
		k.text = append(k.text, word...)
		k.ends = append(k.ends, len(k.text))
	}
}
