package window

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMergeIsIdempotentCommutativeAssociativeAndTakesTheLarger(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	random := func() (hits []Hit) {
		for at := rng.Int64N(20); at < 40; at += 1 + rng.Int64N(12) {
			hits = append(hits, Hit{at, 1 + rng.Int64N(4)})
		}
		return hits
	}
	merge := func(a, b []Hit) []Hit { return mergeHits(nil, a, b) }
	for range 2000 {
		a, b, c := random(), random(), random()
		ab := merge(a, b)
		if !slices.Equal(merge(a, a), a) || !slices.Equal(ab, merge(b, a)) || !slices.Equal(merge(ab, c), merge(a, merge(b, c))) {
			t.Fatalf("%v %v %v", a, b, c)
		}
		for at := range int64(41) {
			if weightAfter(ab, at-1) != max(weightAfter(a, at-1), weightAfter(b, at-1)) {
				t.Fatalf("at %d: %v and %v give %v", at, a, b, ab)
			}
		}
	}
}
