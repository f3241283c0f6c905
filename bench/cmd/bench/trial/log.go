//go:build linux

package trial

import (
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
)

func (s Server) logs() bool {
	return !strings.Contains(strings.Join(s.Args, " ")+" ", "--snapshot-interval 0 ")
}

// leftOut is the worst that any node has said of its log, as an index of report.LeftOutNames.
func (d *deployment) leftOut() (worst float64) {
	for _, n := range d.cluster.Nodes {
		log := n.Logs()
		for i, name := range report.LeftOutNames {
			if strings.Contains(log, `"log_leaves_out":`+strconv.Quote(name)) {
				worst = max(worst, float64(i))
			}
		}
	}
	return worst
}
