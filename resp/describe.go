package resp

import (
	"slices"
	"strings"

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
	rows := slices.DeleteFunc(connOf(call).server.commands.Public(), func(row *command.Command) bool { return !slices.Contains(wanted, row) })
	call.Map(len(rows))
	for _, row := range rows {
		call.Texts(row.Name)
		call.Map(3)
		call.Texts("summary", row.Summary, "group", "ringlimit", "arguments")
		replyArguments(call, parseSyntax(row.Syntax))
	}
	return nil
}

// An argument is a piece of a command's syntax, in the terms of COMMAND DOCS, from which redis-cli makes its hints.
type argument struct {
	name, kind, token string
	flags             []string
	parts             []argument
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

var syntaxSpacer = strings.NewReplacer("[", " [ ", "]", " ] ", "(", " ( ", ")", " ) ", "...", " ... ")

// parseSyntax reads a command's Syntax.
func parseSyntax(syntax string) []argument {
	words := syntaxWords(strings.Fields(syntaxSpacer.Replace(syntax)))
	whole := words.choice()
	if whole.kind == "block" && whole.token == "" && len(whole.flags) == 0 {
		return whole.parts
	}
	return []argument{whole}
}

type syntaxWords []string

func (w *syntaxWords) take() (word string) {
	if len(*w) > 0 {
		word, *w = (*w)[0], (*w)[1:]
	}
	return word
}

// choice reads alternatives up to a closing bracket or the end.
func (w *syntaxWords) choice() argument {
	var alternatives, sequence []argument
	for {
		switch word := w.take(); word {
		case "", "]", ")":
			if len(alternatives) == 0 {
				return block(sequence)
			}
			return argument{name: "choice", kind: "oneof", parts: append(alternatives, block(sequence))}
		case "|":
			alternatives, sequence = append(alternatives, block(sequence)), nil
		case "...":
			last := &sequence[len(sequence)-1]
			if last.flags = append(last.flags, "multiple"); last.token != "" {
				last.flags = append(last.flags, "multiple_token")
			}
		default:
			sequence = append(sequence, w.item(word))
		}
	}
}

func (w *syntaxWords) item(word string) argument {
	switch word[0] {
	case '(':
		return w.choice()
	case '[':
		a := w.choice()
		a.flags = append(a.flags, "optional")
		return a
	case '<':
		return argument{name: strings.Trim(word, "<>"), kind: "string"}
	}
	return argument{name: strings.ToLower(word), kind: "pure-token", token: word}
}

func block(sequence []argument) argument {
	switch {
	case len(sequence) == 1:
		return sequence[0]
	case len(sequence) > 1 && sequence[0].kind == "pure-token" && len(sequence[0].flags) == 0:
		return argument{name: sequence[0].name, kind: "block", token: sequence[0].token, parts: sequence[1:]}
	}
	return argument{name: "arguments", kind: "block", parts: sequence}
}
