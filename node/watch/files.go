package watch

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// files is how some paths looked when they were last polled.
type files struct {
	paths []string
	seen  map[string]fs.FileInfo // lacks what is missing; loading says why
	since time.Time              // when they began to look so
}

func look(paths []string) files {
	f := files{paths: paths, seen: map[string]fs.FileInfo{}, since: time.Now()}
	for _, path := range paths {
		if !f.add(path) {
			continue
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			f.add(filepath.Join(path, entry.Name()))
		}
	}
	return f
}

func (f *files) add(path string) (isFolder bool) {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	f.seen[path] = info
	return info.IsDir()
}

// moved looks again, and reports whether anything has changed.
func (f *files) moved() bool {
	now := look(f.paths)
	if maps.EqualFunc(f.seen, now.seen, sameVersion) {
		return false
	}
	*f = now
	return true
}

func sameVersion(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a) == changeTime(b)
}

// settled reports whether whoever changed the files seems to have finished.
func (f *files) settled() bool {
	still := time.Since(f.since)
	if still < settleTime {
		return false
	}
	for path, info := range f.seen {
		if still < maxWriteWait && info.Mode().IsRegular() && openForWriting(path) {
			return false
		}
	}
	return true
}

func (f *files) lastModified() (last time.Time) {
	for _, info := range f.seen {
		if info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}
