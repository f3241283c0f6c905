package resp

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
)

func serverCommands() []*command.Command {
	return []*command.Command{
		{Name: "info", Arity: -1, Run: info, Syntax: "[<section>...]", Summary: "Describes this node."},
		{
			Name: "config", Arity: -2, Subcommands: []*command.Command{{Name: "get", Arity: -3, Run: configGet}},
			Syntax: "GET <pattern>...", Summary: "Shows the settings that Redis tools ask for.",
		},
		describeCommand(),
	}
}

func configGet(call *command.Call) error {
	settings := [][2]string{
		{"appendonly", "no"}, {"databases", strconv.Itoa(command.Databases)}, {"save", ""},
		{"maxclients", strconv.Itoa(connOf(call).server.MaxClients)},
		{"maxmemory", strconv.FormatInt(connOf(call).server.Node.Config.MaxMemory, 10)},
		{"maxmemory-clients", strconv.FormatInt(connOf(call).server.Node.Budget.Stats().MaxBytes, 10)},
		{"maxmemory-policy", evictionPolicy},
	}
	settings = slices.DeleteFunc(settings, func(setting [2]string) bool {
		return !slices.ContainsFunc(call.Args[2:], func(pattern []byte) bool {
			matched, _ := path.Match(strings.ToLower(string(pattern)), setting[0])
			return matched
		})
	})
	call.Map(len(settings))
	for _, setting := range settings {
		call.Texts(setting[:]...)
	}
	return nil
}
