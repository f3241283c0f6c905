package resp

import (
	"strings"
)

// An argument is a piece of a command's syntax, in the terms of COMMAND DOCS, from which redis-cli makes its hints.
type argument struct {
	name, kind, token string
	flags             []string
	parts             []argument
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
