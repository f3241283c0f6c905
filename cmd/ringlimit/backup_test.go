package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/op"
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

func TestACountWithSeveralPartsIsOneCount(t *testing.T) {
	var w op.Writer
	var ops []byte
	for _, o := range []op.Op{
		{User: []byte("a"), ID: 1000, Dot: op.Dot{Origin: 1}},
		{User: []byte("a"), ID: 2000, Dot: op.Dot{Origin: 1}},
		{User: []byte("a"), ID: 1000, Dot: op.Dot{Origin: 2}},
		{User: []byte("b"), ID: 1000, Dot: op.Dot{Origin: 2}},
		{User: []byte("c"), ID: 1000, Dot: op.Dot{Origin: 2}, Mark: true},
	} {
		o.Action, o.Type = op.Put, op.Window
		ops = w.Append(ops, &o)
	}
	if got := countsIn(ops); got != 3 {
		t.Errorf("got %d counts, want 3", got)
	}
}
