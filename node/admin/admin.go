// Package admin is a node's HTTP port.
package admin

import (
	"io"
	"net/http"

	"github.com/ringlimit/ringlimit/node"
)

// NewHandler serves /healthz, which says that the process lives, and /readyz, which says that it holds its partitions.
func NewHandler(n *node.Node) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.Cluster.Ready() {
			http.Error(w, "not ready: "+n.Cluster.View().Phase.String(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	return mux
}
