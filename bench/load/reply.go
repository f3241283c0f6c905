//go:build linux

package load

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

// A Check reads a reply's numbers. It says whether the call was admitted, and whether the reply is one
// that the command can give.
type Check func(numbers []int64) (admitted, valid bool)

// maxNumbers bounds the elements of a reply.
const maxNumbers = 8

var errForm = errors.New("not a number or a short array of numbers")

// count tallies the first call's replies in data and returns their length, or 0 if they are not all there yet.
func (r *Result) count(command *Command, data []byte) (int, error) {
	if data[0] == '-' {
		return r.countError(data), nil
	}
	var numbers []int64
	var n int
	var err error
	if queued := len(command.Transaction); queued > 0 {
		numbers, n, err = parseSecond(r.numbers[:0], data, min(len("+OK\r\n")+queued*len("+QUEUED\r\n"), len(data)))
	} else {
		numbers, n, err = parseNumbers(r.numbers[:0], data)
	}
	if n > 0 && len(command.Then) > 0 {
		numbers, n, err = parseSecond(numbers, data, n)
	}
	if err != nil {
		return 0, fmt.Errorf("reply %.80q: %w", data, err)
	}
	if n == 0 {
		return 0, nil
	}
	switch admitted, valid := command.Check(numbers); {
	case !valid:
		return 0, fmt.Errorf("wrong reply %v", numbers)
	case admitted:
		r.Admitted++
	default:
		r.Denied++
	}
	return n, nil
}

func (r *Result) countError(data []byte) int {
	line, _, whole := bytes.Cut(data, []byte("\r\n"))
	if !whole {
		return 0
	}
	if r.Errors++; r.Errors == 1 {
		r.FirstError = string(line[1:])
	}
	return len(line) + len("\r\n")
}

// parseSecond is parseNumbers for the reply at an offset, but returns the length of both.
func parseSecond(numbers []int64, data []byte, at int) ([]int64, int, error) {
	if at == len(data) {
		return nil, 0, nil
	}
	numbers, n, err := parseNumbers(numbers, data[at:])
	if n == 0 {
		return nil, 0, err
	}
	return numbers, at + n, nil
}

// parseNumbers appends the numbers of one reply, and returns its length or 0. Scripts send fractions as
// bulk strings, which count as their whole part.
func parseNumbers(numbers []int64, data []byte) ([]int64, int, error) {
	count, at := int64(1), 0
	if data[0] == '*' {
		var err error
		if count, at, err = parseLine(data, 1); at == 0 {
			return nil, 0, err
		}
		if count < 1 || count > maxNumbers {
			return nil, 0, errForm
		}
	}
	for range count {
		n, next, err := parseElement(data, at)
		if next == 0 {
			return nil, 0, err
		}
		numbers, at = append(numbers, n), next
	}
	return numbers, at, nil
}

func parseElement(data []byte, at int) (n int64, next int, err error) {
	if at == len(data) {
		return 0, 0, nil
	}
	if data[at] != ':' && data[at] != '$' {
		return 0, 0, errForm
	}
	n, next, err = parseLine(data, at+1)
	if next == 0 || data[at] == ':' {
		return n, next, err
	}
	if n < 1 || n > 64 {
		return 0, 0, errForm
	}
	end := next + int(n) + len("\r\n")
	if end > len(data) {
		return 0, 0, nil
	}
	fraction, err := strconv.ParseFloat(string(data[next:next+int(n)]), 64)
	if err != nil {
		return 0, 0, errForm
	}
	return int64(fraction), end, nil
}

// parseLine reads an integer and its CRLF. It returns the offset after them, or 0 if more must come.
func parseLine(data []byte, at int) (n int64, next int, err error) {
	sign := int64(1)
	if at < len(data) && data[at] == '-' {
		sign, at = -1, at+1
	}
	first := at
	for ; at < len(data) && data[at]-'0' <= 9; at++ {
		n = n*10 + int64(data[at]-'0')
	}
	if at+len("\r\n") > len(data) {
		return 0, 0, nil
	}
	if at == first || data[at] != '\r' || data[at+1] != '\n' {
		return 0, 0, errForm
	}
	return sign * n, at + len("\r\n"), nil
}
