module github.com/ringlimit/ringlimit

go 1.26.0

require github.com/cespare/xxhash/v2 v2.3.0 // indirect
