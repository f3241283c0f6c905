package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSecrets is the one in use and the one being rotated in or out.
const maxSecrets = 2

// readSecrets joins those given as flags and those in a file. An empty one is an error, not a node left open.
func readSecrets(flag string, secrets []string, file string) ([]string, error) {
	if slices.Contains(secrets, "") {
		return nil, fmt.Errorf("%s is empty; give it a value, or leave it out", flag)
	}
	if file != "" {
		raw, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s-file: %w", flag, err)
		}
		text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
		if err != nil || strings.TrimSpace(text) == "" {
			return nil, fmt.Errorf("%s-file: %s has no text in it", flag, file)
		}
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" {
				secrets = append(secrets, line)
			}
		}
	}
	if len(secrets) > maxSecrets {
		return nil, fmt.Errorf("%s takes at most %d values, and has %d", flag, maxSecrets, len(secrets))
	}
	return secrets, nil
}

// oneSecret is the one given, or else the file's first, or "".
func oneSecret(flag, given, file string) (string, error) {
	if given != "" {
		return given, nil
	}
	secrets, err := readSecrets(flag, nil, file)
	return cmp.Or(secrets...), err
}
