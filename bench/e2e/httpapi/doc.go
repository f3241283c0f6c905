// Package httpapi tests and measures the HTTP fronts of real nodes. Upstash's packages are tested in compat, and floods in flood.
package httpapi
