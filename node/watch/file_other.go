//go:build !linux

package watch

import "io/fs"

func openForWriting(string) bool { return false }

func changeTime(fs.FileInfo) int64 { return 0 }
