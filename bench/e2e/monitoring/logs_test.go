package monitoring

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestProgramsOutliveTheReaderOfTheirLog(t *testing.T) {
	node, admin := harness.NewNodeFor(t, harness.Options{}), harness.Loopback(harness.PortFor(t))
	for _, program := range []struct {
		name, readyz string
		args         []string
	}{
		{"ringlimit", node.URL("/readyz"), []string{"--port", fmt.Sprint(node.Port), "--dir", t.TempDir()}},
		{"ringlimit-gateway", "http://" + admin + "/readyz", []string{
			"--listen", "127.0.0.1:0", "--admin-listen", admin, "--upstream", node.URL("/"), "--redis", node.Addr(),
		}},
	} {
		p := harness.ProcessFor(t, harness.Command{Args: append([]string{
			harness.Need(t, "bash"), "-c", `exec 2> >(:); wait $!; exec "$0" "$@"`, harness.BinaryFor(t, program.name),
		}, program.args...)})
		harness.Check(t, p.WaitFor(func() error {
			status, body, err := fetch(new(http.Transport), program.readyz)
			if err == nil && status != http.StatusOK {
				err = fmt.Errorf("%s: %s", program.name, body)
			}
			return err
		}))
		defer func() { harness.Check(t, p.Stop()) }()
	}
}
