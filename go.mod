module github.com/ringlimit/ringlimit

go 1.26.0
