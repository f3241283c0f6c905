package resp

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

func describeCommand() *command.Command {
	return &command.Command{
		Name: "command", Arity: -1, Run: commandInfo, Syntax: "[<subcommand> [<arg>...]]", Summary: "Describes the commands.",
		Subcommands: []*command.Command{
			{Name: "count", Arity: 2, Run: commandCount},
			{Name: "info", Arity: -2, Run: commandInfo},
			{Name: "docs", Arity: -2, Run: commandDocs},
			{Name: "list", Arity: 2, Run: commandList},
		},
	}
}

// named returns the commands named after a subcommand, with nil for the unknown, or all if none is named.
func named(call *command.Call) (rows []*command.Command) {
	table := connOf(call).server.commands
	if len(call.Args) <= 2 {
		return table.Public()
	}
	for _, name := range call.Args[2:] {
		rows = append(rows, table.Find(name))
	}
	return rows
}

func commandCount(call *command.Call) error {
	call.Int(int64(len(named(call))))
	return nil
}

func commandList(call *command.Call) error {
	rows := named(call)
	call.Array(len(rows))
	for _, row := range rows {
		call.Texts(row.Name)
	}
	return nil
}

// commandInfo has the seven fields of Redis 6, the only shape that every client accepts.
// No command is marked readonly, or clients would look for replicas to send it to.
func commandInfo(call *command.Call) error {
	rows := named(call)
	call.Array(len(rows))
	for _, row := range rows {
		if row == nil {
			call.Null()
			continue
		}
		flags, categories := []string{"fast"}, []string{"@fast"}
		if row.Write {
			flags, categories = []string{"write", "fast"}, []string{"@write", "@fast"}
		}
		call.Array(7)
		call.Texts(row.Name)
		call.Int(int64(row.Arity))
		replyFlags(call, flags)
		call.Int(int64(row.Keys.First))
		call.Int(int64(row.Keys.Last))
		call.Int(int64(row.Keys.Step))
		replyFlags(call, categories)
	}
	return nil
}

func replyFlags(call *command.Call, flags []string) {
	call.Array(len(flags))
	for _, flag := range flags {
		call.Simple(flag)
	}
}

func commandDocs(call *command.Call) error {
	wanted := named(call)
	all := connOf(call).server.commands.Public()
	rows := slices.DeleteFunc(all, func(row *command.Command) bool { return !slices.Contains(wanted, row) })
	call.Map(len(rows))
	for _, row := range rows {
		call.Texts(row.Name)
		call.Map(3)
		call.Texts("summary", row.Summary, "group", "ringlimit", "arguments")
		replyArguments(call, parseSyntax(row.Syntax))
	}
	return nil
}

func replyArguments(call *command.Call, arguments []argument) {
	call.Array(len(arguments))
	for _, a := range arguments {
		texts := []string{"name", a.name, "type", a.kind}
		if a.token != "" {
			texts = append(texts, "token", a.token)
		}
		call.Map(len(texts)/2 + 1 + min(len(a.parts), 1))
		call.Texts(append(texts, "flags")...)
		replyFlags(call, a.flags)
		if len(a.parts) > 0 {
			call.Texts("arguments")
			replyArguments(call, a.parts)
		}
	}
}
