// Package gateway tests and times the Go client and ringlimit-gateway against real nodes and real proxies.
// It has tests and benchmarks only.
package gateway
