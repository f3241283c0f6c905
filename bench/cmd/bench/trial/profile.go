//go:build linux

package trial

import (
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"
)

// profile starts a CPU profile of the measured run, if the settings ask for one. wait returns once it is saved.
func (t *Trial) profile() (wait func() error) {
	if t.profiles == "" || t.cluster == nil {
		return func() error { return nil }
	}
	var saving errgroup.Group
	for _, node := range t.cluster.Nodes {
		url := node.URL(fmt.Sprintf("/debug/pprof/profile?seconds=%d", max(int(t.duration.Seconds()), 1)))
		saving.Go(func() error { return saveProfile(url, t.profiles) })
	}
	return saving.Wait
}

func saveProfile(url, dir string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	file, err := os.CreateTemp(dir, "*.prof")
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(file, response.Body)
	return err
}
