package harness

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestRedisIsMeasuredAndStopped(t *testing.T) {
	s := RedisFor(t, "redis-server", Options{Password: "sesame"})
	info, err := s.Info("server")
	Check(t, err)
	if info["process_id"] != strconv.Itoa(s.PID()) {
		t.Errorf("INFO gives process %s, want %d", info["process_id"], s.PID())
	}
	cpu, cpuErr := s.CPUTime()
	rss, rssErr := s.RSS()
	Check(t, errors.Join(cpuErr, rssErr))
	if cpu <= 0 || rss < 1<<20 {
		t.Errorf("measured %v of CPU and %d resident bytes", cpu, rss)
	}
	Check(t, s.Stop())
}

func TestChildDiesWithItsParent(t *testing.T) {
	if os.Getenv("HARNESS_PARENT") != "" {
		child := ProcessFor(t, Command{Args: []string{"sleep", "600"}})
		fmt.Println(child.PID(), "started")
		<-child.Done()
		return
	}
	parent := ProcessFor(t, Command{Args: []string{os.Args[0], "-test.run", t.Name()}, Env: []string{"HARNESS_PARENT=1"}})
	Check(t, parent.WaitLog("started"))
	parent.Kill()
	Check(t, Eventually(func() error {
		stat, err := os.ReadFile("/proc/" + strings.Fields(parent.Log())[0] + "/stat")
		if err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("the child lives: %s", stat)
		}
		return nil
	}))
}
