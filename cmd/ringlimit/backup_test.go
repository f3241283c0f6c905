package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestABackupReplacesOnlyAPlainFile(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	if err := os.Symlink("elsewhere", link); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, link} {
		f := backupCommand{File: path}
		if err := f.Run(&invocation{ctx: t.Context()}); err == nil || !strings.Contains(err.Error(), "not a plain file") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
