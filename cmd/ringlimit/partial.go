package main

import (
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/node/scan"
)

// incompleteStatus is the exit status of an export that may lack something.
const incompleteStatus = 3

var errIncomplete = errors.New("this may be incomplete; try again when the cluster is whole, or accept it with --partial")

type partialFlag struct {
	Partial bool `env:"-" help:"Exit with 0, not 3, even if some counts may be missing."`
}

func (f partialFlag) accepts(gaps scan.Gaps) bool { return f.Partial || len(gaps) == 0 }

// report ends an export by saying what it may lack.
func (f partialFlag) report(in *invocation, gaps scan.Gaps) error {
	for _, gap := range gaps {
		fmt.Fprintln(in.stderr, "ringlimit: counts may be missing:", gap)
	}
	if !f.accepts(gaps) {
		return errIncomplete
	}
	return nil
}

// textsOf returns the strings of an array within a reply.
func textsOf(reply any) (texts []string) {
	row := rowOf(reply)
	for i := range row {
		texts = append(texts, string(row.name(i)))
	}
	return texts
}
