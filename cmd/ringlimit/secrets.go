package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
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
		inFile, err := readSecretFile(file)
		if err != nil {
			return nil, fmt.Errorf("%s-file: %w", flag, err)
		}
		secrets = append(secrets, inFile...)
	}
	if len(secrets) > maxSecrets {
		return nil, fmt.Errorf("%s takes at most %d values, and has %d", flag, maxSecrets, len(secrets))
	}
	return secrets, nil
}

var (
	comment = regexp.MustCompile(`^#+(\s|$)`)
	// maybeComment is also how a secret could look: "#abc", "abc # old", "// abc" or "; abc".
	maybeComment = regexp.MustCompile(`^#|\s#|(^|\s)(//+|;+|--)(\s|$)`)
)

// readSecretFile takes each line for a secret, but for blank lines and comments. No error shows a line's text.
func readSecretFile(file string) (secrets []string, err error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%s has no text in it", file)
	}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || comment.MatchString(line) {
			continue
		}
		if maybeComment.MatchString(line) {
			return nil, fmt.Errorf(`line %d of %s could be a comment or a secret; give a comment a line of its own that `+
				`starts with "# ", and pass such a secret in the environment variable`, i+1, file)
		}
		secrets = append(secrets, line)
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf(`%s has only comments: a line that starts with "# " is never a secret`, file)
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
