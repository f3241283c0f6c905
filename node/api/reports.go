package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
)

// parameters say how a query's parameters become a command's options.
type parameters struct {
	own    []string // the handler reads these itself
	valued []string // each is an option of that name
	flags  []string // the same, for true or false
	with   bool     // with.<attribute>=<value>
}

var (
	userParameters  = parameters{own: []string{"name"}, valued: []string{"service", "group", "account", "address"}, with: true}
	usageParameters = parameters{
		own: []string{"policy", "cursor"}, valued: []string{"over"}, flags: []string{"previous", "calls", "partial"},
	}
)

func (p *parameters) read(rawQuery string) (query url.Values, options []string, err error) {
	if query, err = url.ParseQuery(rawQuery); err != nil {
		return nil, nil, fmt.Errorf("ERR %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		attribute, isAttribute := strings.CutPrefix(name, "with.")
		switch value, isFlag := query.Get(name), slices.Contains(p.flags, name); {
		case len(query[name]) > 1:
			return nil, nil, fmt.Errorf("ERR the parameter %s is given twice", command.Quote([]byte(name)))
		case slices.Contains(p.own, name), isFlag && value == "false":
		case slices.Contains(p.valued, name):
			options = append(options, name, value)
		case isAttribute && p.with:
			options = append(options, "with", attribute, value)
		case isFlag && value == "true":
			options = append(options, name)
		case isFlag:
			return nil, nil, fmt.Errorf("ERR the parameter %s must be true or false", name)
		default:
			return nil, nil, fmt.Errorf("ERR unknown parameter %s; see /v1/openapi.json", command.Quote([]byte(name)))
		}
	}
	return query, options, nil
}

// A collector keeps a session's replies whole, in the wire buffer.
type collector struct {
	x   *exchange
	err error
}

func (c *collector) Write(piece []byte) (int, error) {
	if c.err == nil {
		c.err = c.x.appendWire(piece)
	}
	return len(piece), c.err
}

// ask runs one command. Its reply is good until the next.
func (x *exchange) ask(words []string, options []string) (redcon.RESP, error) {
	text := redcon.AppendArray(nil, len(words)+len(options))
	for _, word := range slices.Concat(words, options) {
		text = redcon.AppendBulkString(text, word)
	}
	x.wire = x.wire[:0]
	replies := &collector{x: x}
	x.run(0, text, replies)
	switch size, reply := redcon.ReadNextRESP(x.wire); {
	case replies.err != nil || size == 0:
		return reply, cmp.Or(replies.err, errCutShort)
	case reply.Type == redcon.Error:
		return reply, errors.New(reply.String())
	default:
		return reply, nil
	}
}

func (x *exchange) user() error {
	query, options, err := userParameters.read(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	name := query.Get("name")
	if err := command.CheckName("name", []byte(name)); err != nil {
		return err
	}
	report, err := x.ask([]string{"ratelimit.user", "show", name}, options)
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(report.Data, flushBytes) {
		x.out = append(x.out, piece...)
		if err := x.flushIfFull(); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) usage() error {
	query, options, err := usageParameters.read(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	policy, cursor := query.Get("policy"), cmp.Or(query.Get("cursor"), "0")
	_, cursorErr := support.ParseCursor([]byte(cursor)) // the command would also take COLUMNS there
	if err := cmp.Or(command.CheckName("policy", []byte(policy)), cursorErr); err != nil {
		return err
	}
	further, err := x.ask([]string{"ratelimit.usage", policy, "columns"}, options)
	if err != nil {
		return err
	}
	x.out = append(x.out, `{"columns":["subject","service","start_ms","end_ms","used"`...)
	for name := range further.ForEach {
		x.out = appendString(append(x.out, ','), name.Data)
	}
	page, err := x.ask([]string{"ratelimit.usage", policy, cursor}, options)
	if err != nil {
		return err
	}
	parts := append(slices.Collect(page.ForEach), redcon.RESP{}) // the gaps come only with PARTIAL
	x.out = appendString(append(x.out, `],"cursor":`...), parts[0].Data)
	x.out = appendRow(append(x.out, `,"gaps":`...), parts[2])
	x.out = append(x.out, `,"rows":[`...)
	separator := ""
	for row := range parts[1].ForEach {
		x.out, separator = appendRow(append(x.out, separator...), row), ","
		if err := x.flushIfFull(); err != nil {
			return err
		}
	}
	x.out = append(x.out, "]}"...)
	return nil
}

// appendRow writes names as reports do, so that two which are not UTF-8 stay apart.
func appendRow(out []byte, row redcon.RESP) []byte {
	out, separator := append(out, '['), ""
	for cell := range row.ForEach {
		out, separator = append(out, separator...), ","
		if cell.Type == redcon.Integer {
			out = strconv.AppendInt(out, cell.Int(), 10)
		} else {
			out = appendString(out, tally.Name(cell.Data).String())
		}
	}
	return append(out, ']')
}
