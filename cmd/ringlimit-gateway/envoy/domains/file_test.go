package domains

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sample = `domain: edge
descriptors:
  - key: path
    value: /files/*
    share_threshold: true
    descriptors:
      - {key: user, value_to_metric: yes, rate_limit: {unit: minute, requests_per_unit: 1_000}}
  - {key: port, value: 080, rate_limit: {unit: second, requests_per_unit: 1}}
  - {key: "a,b", rate_limit: {unit: second, requests_per_unit: 1}}
`

var quiet = slog.New(slog.DiscardHandler)

func TestNamesOfCountsAndMetrics(t *testing.T) {
	for _, text := range []string{sample, "\ufeff---\n" + strings.ReplaceAll(sample, "\n", "\r\n")} {
		set := Set{}
		if err := set.Add([]byte(text), quiet); err != nil {
			t.Fatal(err)
		}
		for want, entries := range map[string][]*entry{
			"envoy:path=/files/*,user=al path_/files/*.user_al": {{Key: "path", Value: "/files/a"}, {Key: "user", Value: "al"}},
			"envoy:port=080 port_080":                           {{Key: "port", Value: "080"}},
			"envoy:a%2Cb=c%3D%25 a,b":                           {{Key: "a,b", Value: "c=%"}},
			" ":                                                 {{Key: "path", Value: "/files/a"}},
		} {
			if m := set["edge"].Match(entries); m.User+" "+m.Label != want {
				t.Errorf("got %+v, want %s", m, want)
			}
		}
	}
}

func TestBadFileNamesTheLineAndTheCause(t *testing.T) {
	for descriptors, want := range map[string]string{
		"[{value: a}]":                                               "needs a key",
		"[{key: a}, {key: a}]":                                       "twice",
		"[{key: a, ratelimit: {}}]":                                  "ratelimit",
		"[{key: a, value: b, share_threshold: true}]":                "needs a value with a *",
		"[{key: a, rate_limit: {requests_per_unit: 1}}]":             "is not second, minute",
		"[{key: a, rate_limit: {unit: day, unlimited: true}}]":       "takes no unit",
		"[{key: a, rate_limit: {unit: day, requests_per_unit: -1}}]": "whole number",
		"[{key: a, rate_limit: {name: n, replaces: [{name: n}]}}]":   "name of another limit",
		"[a]": "a descriptor",
	} {
		err := Set{}.Add([]byte("domain: d\ndescriptors: "+descriptors), quiet)
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", descriptors, err, want)
		}
	}
}

func TestAFolderIsMergedAndSlipsAreLogged(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": sample, "a.yaml~": "{", ".a.yaml.swp": "{", "README.md": "{",
		"b": "domain: edge\ndescriptors: [{key: b, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}]",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var logged strings.Builder
	set, err := Load(dir, slog.New(slog.NewTextHandler(&logged, nil)))
	if err != nil || len(set["edge"].children) != 4 || !strings.Contains(logged.String(), "line=2 field=shadow_mode") {
		t.Errorf("got %v, %v, and the log %q", set, err, &logged)
	}
}

func FuzzAdd(f *testing.F) {
	f.Add(sample, "path", "/files/a")
	f.Fuzz(func(t *testing.T, text, key, value string) {
		set := Set{}
		if set.Add([]byte(text), quiet) != nil {
			return
		}
		for _, domain := range set {
			if m := domain.Match([]*entry{{Key: key, Value: value}}); m.Rule != nil && (m.User == "" || len(m.User) > maxUserBytes) {
				t.Errorf("the store would refuse the user %q", m.User)
			}
		}
	})
}
