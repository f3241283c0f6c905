package logs

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFormatsAndLevels(t *testing.T) {
	for format, want := range map[string]string{"auto": `"msg":"shown","user":"a\nb"}`, "json": `"user":"a\nb"}`, "text": `msg=shown user="a\nb"`} {
		var out bytes.Buffer
		log := New(&out, Flags{LogFormat: format, LogLevel: slog.LevelWarn})
		log.Info("hidden")
		log.Warn("shown", "user", "a\nb")
		log.Close()
		if got := out.String(); !strings.HasSuffix(got, want+"\n") || strings.Count(got, "\n") != 1 {
			t.Errorf("%s: got %q", format, got)
		}
	}
}

// In a bubble, a call that waited for the pipe would end the test as a deadlock.
func TestBlockedOutputDropsLinesAndSaysHowMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(writer, Flags{LogFormat: "json"})
		const lines = 3 * queueLines
		for range lines {
			log.Info("line")
		}
		written := uint64(0)
		for decoder := json.NewDecoder(reader); ; written++ {
			var line struct {
				Dropped uint64 `json:"lines_dropped"`
			}
			if err := decoder.Decode(&line); err != nil {
				t.Fatal(err)
			}
			if line.Dropped > 0 {
				if line.Dropped != log.Dropped() || written+line.Dropped != lines {
					t.Errorf("%d written, %d reported and %d counted as dropped", written, line.Dropped, log.Dropped())
				}
				break
			}
		}
		log.Close()
	})
}

func TestCloseGivesUpOnBlockedOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(writer, Flags{})
		log.Info("stuck")
		start := time.Now()
		if log.Close(); time.Since(start) != closeWait {
			t.Errorf("Close took %v", time.Since(start))
		}
		_ = reader.Close()
	})
}
