package httplimit

import (
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCauseOfA503IsLoggedWithoutFlooding(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		limiter := &Limiter{Caller: func(*http.Request) (Caller, error) { return Caller{}, errors.New("no sessions") }}
		for range 8 {
			w := httptest.NewRecorder()
			limiter.Handler("search", nil).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			if w.Code != http.StatusServiceUnavailable {
				t.Errorf("got status %d", w.Code)
			}
			time.Sleep(time.Second)
		}
	})
	if strings.Count(logged.String(), "no sessions") != 2 {
		t.Errorf("want two lines in eight seconds, got:\n%s", &logged)
	}
}
