package main

import (
	"fmt"

	"github.com/ringlimit/ringlimit/node/auth"
)

type credentialCommand struct {
	Name     string   `arg:"" env:"-" help:"Whose it is, such as an application or a team."`
	Can      []string `env:"-" default:"decide" placeholder:"RIGHT" help:"Its rights: decide, redis, read, unblock, rules, profiles or admin."`
	Services []string `env:"-" placeholder:"SERVICE" help:"The only services for which it may decide. One that ends in * is a prefix."`
	Policies []string `env:"-" placeholder:"POLICY" help:"The only policies whose rules it may change."`
}

// Run prints the line apart from the password, so that it can be appended to the file.
func (f *credentialCommand) Run(in *invocation) error {
	entry := auth.Entry{Name: f.Name, Can: f.Can, Services: f.Services, Policies: f.Policies}
	password, line, err := entry.Issue()
	if err != nil {
		return err
	}
	fmt.Fprintf(in.stderr, "The password of %s, which is kept nowhere: %s\n", f.Name, password)
	_, err = fmt.Fprintln(in.stdout, line)
	return err
}
