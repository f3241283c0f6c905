package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACommentIsNeverASecret(t *testing.T) {
	for text, want := range map[string]string{
		"# ringlimit password\nhunter2\n":              "[hunter2]",
		"\ufeff## new\r\n\r\n a#b \r\n#\r\n//c+d=\r\n": "[a#b //c+d=]",
		"correct horse battery":                        "[correct horse battery]",
		"# hunter2\n":                                  "has only comments",
		"\n#hunter2\nother":                            "line 2 of",
		"hunter2 # the old one":                        "could be a comment or a secret",
		"// password\nhunter2":                         "could be a comment or a secret",
		"; password\nhunter2":                          "could be a comment or a secret",
	} {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		secrets, err := readSecrets("--requirepass", nil, file)
		if got := fmt.Sprint(secrets, err); !strings.Contains(got, want) || err != nil && strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
