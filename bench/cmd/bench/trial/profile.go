//go:build linux

package trial

import (
	"fmt"
	"io"
	"net/http"
	"os"
)

// profile starts a CPU profile of the measured run, if the settings ask for one. wait returns once it is saved.
func (t *Trial) profile() (wait func() error) {
	if t.profiles == "" || t.cluster == nil {
		return func() error { return nil }
	}
	url := t.cluster.Nodes[0].URL(fmt.Sprintf("/debug/pprof/profile?seconds=%d", max(int(t.duration.Seconds()), 1)))
	saved := make(chan error, 1)
	go func() { saved <- saveProfile(url, t.profiles) }()
	return func() error { return <-saved }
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
