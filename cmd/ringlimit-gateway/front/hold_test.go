package front

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"
)

func TestHeldBodiesAreBounded(t *testing.T) {
	room := semaphore.NewWeighted(maxAheadBytes)
	hold := func(size int, want error) (release func()) {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
		_, body := timeBody(httptest.NewRecorder(), r, 0)
		release, err := body.hold(room)
		if again, _ := io.ReadAll(body); !errors.Is(err, want) || err == nil && (len(again) != size || len(body.Held()) != size) {
			t.Errorf("%d bytes: %v, and %d are passed on", size, err, len(again))
		}
		return release
	}
	hold(maxAheadBytes+1, errTooLarge)()
	release := hold(maxAheadBytes, nil)
	hold(3*freeHeldBytes, errNoRoom)()
	defer hold(2*freeHeldBytes, nil)()
	hold(freeHeldBytes, nil)()
	release()
	hold(maxAheadBytes, nil)()
}
