package main

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/ringlimit/ringlimit/node/auth"
)

type credentialCommand struct {
	Name     string   `arg:"" help:"Whose it is, such as an application or a team."`
	Can      []string `env:"-" default:"decide" placeholder:"RIGHT" help:"Its rights: decide, redis, read, unblock, rules, profiles or admin."`
	Services []string `env:"-" sep:"none" placeholder:"SERVICE" help:"The only services for which it may decide, joined by commas. One that ends in * is a prefix."`
	Policies []string `env:"-" sep:"none" placeholder:"POLICY" help:"The only policies whose rules it may change, joined by commas."`
}

// Run prints the line apart from the password, so that it can be appended to the file.
func (f *credentialCommand) Run(in *invocation) error {
	entry := auth.Entry{Name: f.Name, Can: f.Can, Services: splitNames(f.Services), Policies: splitNames(f.Policies)}
	password, line, err := entry.Issue()
	if err != nil {
		return err
	}
	fmt.Fprintf(in.stderr, "The password of %s, which is kept nowhere: %s\n", f.Name, password)
	_, err = fmt.Fprintln(in.stdout, line)
	return err
}

// splitNames keeps an empty list as an empty name, which is refused. A shell variable that is not set must not come to mean all.
func splitNames(lists []string) (names []string) {
	for _, list := range lists {
		if list == "" {
			names = append(names, "")
		}
		for _, name := range kong.SplitEscaped(list, ',') {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}
