package room

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestHeldBodiesAreBounded(t *testing.T) {
	const free, most = 16 << 10, 1 << 20
	for _, announced := range []bool{true, false} {
		r := New(most, free, most)
		hold := func(size int, want error) (release func()) {
			claim, body, length := r.Claim(), strings.NewReader(strings.Repeat("x", size)), int64(-1)
			if announced {
				length = int64(size)
			}
			held, err := claim.ReadAll(body, length)
			rest, _ := io.ReadAll(body)
			if !errors.Is(err, want) || len(held)+len(rest) != size || err == nil && len(rest) > 0 {
				t.Errorf("%d bytes of length %d: %v, with %d held and %d left", size, length, err, len(held), len(rest))
			}
			return claim.Release
		}
		hold(most+1, ErrTooLarge)()
		release := hold(most, nil)
		hold(3*free, ErrFull)()
		hold(free+free/2, map[bool]error{true: nil, false: ErrFull}[announced])() // a buffer doubles unless the length is known
		hold(free, nil)()
		release()
		hold(most, nil)()
	}
}
