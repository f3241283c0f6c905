package resp

import (
	"strings"
)

var commandSubcommands = subcommands(map[string]subcommand{
	"count": {2, func(c *conn, _ [][]byte) { c.integer(len(c.server.commands)) }},
	"info":  {-2, commandInfo},
	"docs":  {-2, commandDocs},
	"list": {2, func(c *conn, _ [][]byte) {
		c.array(len(c.server.commands))
		for _, cmd := range c.server.commands.sorted() {
			c.bulk(cmd.Name)
		}
	}},
})

func describeCommands(c *conn, args [][]byte) {
	if len(args) == 1 {
		commandInfo(c, args)
	} else {
		commandSubcommands(c, args)
	}
}

// named returns the commands named after a subcommand, with nil for the unknown, or all if none is named.
func (c *conn) named(args [][]byte) (commands []*command) {
	if len(args) <= 2 {
		return c.server.commands.sorted()
	}
	for _, name := range args[2:] {
		commands = append(commands, c.server.commands.find(name))
	}
	return commands
}

// commandInfo has the seven fields of Redis 6, the only shape that every client accepts.
// No command is marked readonly, or clients would look for replicas to send it to.
func commandInfo(c *conn, args [][]byte) {
	commands := c.named(args)
	c.array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			c.null()
			continue
		}
		flags, categories := []string{"fast"}, []string{"@fast"}
		if cmd.Write {
			flags, categories = []string{"write", "fast"}, []string{"@write", "@fast"}
		}
		c.array(7)
		c.bulk(cmd.Name)
		c.integer(cmd.Arity)
		c.simples(flags...)
		c.integer(cmd.FirstKey)
		c.integer(cmd.LastKey)
		c.integer(cmd.KeyStep)
		c.simples(categories...)
	}
}

func commandDocs(c *conn, args [][]byte) {
	commands := commandTable{}
	for _, cmd := range c.named(args) {
		if cmd != nil {
			commands[cmd.Name] = cmd
		}
	}
	c.pairs(len(commands))
	for _, cmd := range commands.sorted() {
		c.bulk(cmd.Name)
		c.pairs(3)
		c.bulk("summary", cmd.Summary, "group", "ringlimit", "arguments")
		c.arguments(parseSyntax(cmd.Syntax))
	}
}

// An argument is a piece of a command's syntax, in the terms of COMMAND DOCS, from which redis-cli makes its hints.
type argument struct {
	name, kind, token string
	flags             []string
	parts             []argument
}

func (c *conn) arguments(arguments []argument) {
	c.array(len(arguments))
	for _, a := range arguments {
		texts := []string{"name", a.name, "type", a.kind}
		if a.token != "" {
			texts = append(texts, "token", a.token)
		}
		c.pairs(len(texts)/2 + 1 + min(len(a.parts), 1))
		c.bulk(append(texts, "flags")...)
		if c.simples(a.flags...); len(a.parts) > 0 {
			c.bulk("arguments")
			c.arguments(a.parts)
		}
	}
}

var syntaxSpacer = strings.NewReplacer("[", " [ ", "]", " ] ", "(", " ( ", ")", " ) ", "...", " ... ")

// parseSyntax reads a node.Spec's Syntax.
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
