//go:build linux

package trial

import (
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
)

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
