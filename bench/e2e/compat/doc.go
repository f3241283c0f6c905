// Package compat holds the tests that ringlimit can stand in for Redis: random commands and scripts get the same
// replies as from a real redis-server, and limiter libraries, unmodified, admit the same calls.
package compat
