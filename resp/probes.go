package resp

import (
	"bytes"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

// ConfigChannel is where StackExchange.Redis listens, as it connects, for another client's word of a new master.
const ConfigChannel = "__Booksleeve_MasterChanged"

// A probe is a question that monitoring tools or clients ask of every Redis, about a feature that ringlimit does not have.
// It gets the reply of a Redis with nothing to report, and does not count as an unknown command. COMMAND lists none.
type probe struct {
	words []string // that it starts with, in any letter case
	reply command.Handler
}

var probes = []probe{
	{[]string{"slowlog", "get"}, replyNone},
	{[]string{"slowlog", "len"}, replyZero},
	{[]string{"slowlog", "reset"}, command.ReplyOK},
	{[]string{"commandlog", "get"}, replyNone},
	{[]string{"commandlog", "len"}, replyZero},
	{[]string{"latency", "latest"}, replyNone},
	{[]string{"latency", "history"}, replyNone},
	{[]string{"latency", "histogram"}, replyEmptyMap},
	{[]string{"latency", "reset"}, replyZero},
	{[]string{"module", "list"}, replyNone},
	{[]string{"pubsub", "channels"}, replyNone},
	{[]string{"role"}, replyRole},
	{[]string{"unwatch"}, command.ReplyOK},
	{[]string{"subscribe"}, confirmChannels},
	{[]string{"unsubscribe"}, confirmChannels},
}

// findProbe returns a command that answers args, or nil.
func findProbe(args [][]byte) *command.Command {
	for _, p := range probes {
		if len(args) >= len(p.words) && slices.EqualFunc(args[:len(p.words)], p.words, command.Is) {
			return &command.Command{Name: p.words[0], Arity: -1, Run: p.reply}
		}
	}
	return nil
}

func replyNone(call *command.Call) error {
	call.Array(0)
	return nil
}

func replyZero(call *command.Call) error {
	call.Int(0)
	return nil
}

func replyEmptyMap(call *command.Call) error {
	call.Map(0)
	return nil
}

func replyRole(call *command.Call) error {
	call.Array(3)
	call.Texts("master")
	call.Int(0)
	call.Array(0)
	return nil
}

// confirmChannels answers SUBSCRIBE and UNSUBSCRIBE for the channels on which clients listen for a new master. Those of a
// Sentinel start with + or -. It is true as far as it goes: nothing is ever published there, so no message is missed.
func confirmChannels(call *command.Call) error {
	channels := call.Args[1:]
	if len(channels) == 0 || slices.ContainsFunc(channels, isOtherChannel) {
		return connOf(call).unknownCommand(call.Args)
	}
	for i, channel := range channels {
		start, listening := len(call.Out), i+1
		if call.Command.Name == "unsubscribe" {
			listening = 0
		}
		call.Array(3)
		if call.RESP3 {
			call.Out[start] = '>'
		}
		call.Texts(call.Command.Name, string(channel))
		call.Int(int64(listening))
	}
	return nil
}

func isOtherChannel(name []byte) bool {
	return bytes.IndexAny(name, "+-") != 0 && string(name) != ConfigChannel
}
