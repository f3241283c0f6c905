// Command ringlimit is a rate-limit store that speaks the Redis protocol, and the tools to operate it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/ringlimit/ringlimit/cmd/internal/release"
	"github.com/ringlimit/ringlimit/cmd/internal/variables"
)

// version is set by the linker, or else by main.
var version string

type commands struct {
	Serve      serveCommand      `cmd:"" default:"withargs" help:"Run a node. This is the default."`
	Status     statusCommand     `cmd:"" help:"Show the members of a cluster and whether every partition has its copies."`
	Top        topCommand        `cmd:"" help:"Show who was denied most in the last minute, in the whole cluster."`
	User       userCommands      `cmd:"" help:"Show a user's counts, or unblock them."`
	Usage      usageCommand      `cmd:"" help:"Export a policy's calendar counts."`
	Rules      rulesCommands     `cmd:"" help:"Check, apply, export and explain rules."`
	Backup     backupCommand     `cmd:"" help:"Save the counts and embedded rules of a running cluster in a file."`
	Restore    restoreCommand    `cmd:"" help:"Add a backup to a running cluster. Doing it twice doubles nothing."`
	Credential credentialCommand `cmd:"" help:"Make a password, and its line for the users file."`
	Preflight  preflightCommand  `cmd:"" help:"Name what a Redis is used for that ringlimit does not do."`
	Version    kong.VersionFlag  `env:"-" help:"Print the version."`
}

// An invocation is what a command runs with.
type invocation struct {
	ctx            context.Context // ends at SIGTERM or Ctrl-C
	stdout, stderr io.Writer
}

func main() {
	version = release.Version(version)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	variables.UnsetEmpty()
	if err := run(&invocation{ctx, os.Stdout, os.Stderr}, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "ringlimit:", err)
		if errors.Is(err, errIncomplete) {
			os.Exit(incompleteStatus)
		}
		os.Exit(1)
	}
}

func run(in *invocation, args []string) error {
	parser, err := kong.New(&commands{}, kong.Name("ringlimit"), kong.DefaultEnvars("RINGLIMIT"), kong.Writers(in.stdout, in.stderr),
		kong.Description("An exact rate-limit store that speaks the Redis protocol."), kong.Vars{"version": "ringlimit " + version},
		kong.Help(help))
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	if err != nil {
		return err
	}
	return command.Run(in)
}

// help follows the list of commands with the flags of a node, which is what runs when no command is named.
func help(options kong.HelpOptions, ctx *kong.Context) error {
	if len(ctx.Args) == 0 || ctx.Args[0][0] != '-' {
		return kong.DefaultHelpPrinter(options, ctx)
	}
	for _, args := range [][]string{{"--help"}, {"serve"}} {
		traced, err := kong.Trace(ctx.Kong, args)
		if err == nil {
			err = kong.DefaultHelpPrinter(options, traced)
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(ctx.Stdout)
	}
	return nil
}
