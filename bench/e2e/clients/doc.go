// Package clients tests real ringlimit processes from the outside: through stock Redis clients and
// tools with their default options, and through flags, files and signals as an operator uses them.
//
// The JavaScript clients need "npm ci" in testdata, and the Python one a python3 that can import redis.
package clients
