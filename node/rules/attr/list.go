package attr

import (
	"encoding/binary"
	"errors"
	"iter"
)

// A List is attributes as a profile or a rule's `with` stores them. Equal lists are equal values, and the zero one is
// empty. It holds each name and then its value, in the order of the names, each after its length as a uvarint.
type List string

// Add is Set for an attribute that the list must not have yet.
func (l List) Add(name, value string) (List, error) {
	if lower, _ := ParseName(name); l.Get(lower) != "" {
		return l, errTwice(lower)
	}
	return l.Set(name, value)
}

// Set checks an attribute, whose name may be in any letter case, and returns the list with it. No value may be empty.
func (l List) Set(name, value string) (List, error) {
	name, err := parse(name, value)
	if err != nil {
		return l, err
	}
	if value == "" {
		return l, errors.New("the value of " + name + " is empty")
	}
	next, others := l.Put(name, value), 0
	for name := range next.All() {
		if new(Call).place(name) == nil {
			others++
		}
	}
	if others > MaxWith {
		return l, errTooMany
	}
	return next, nil
}

// Without returns the list less an attribute, whose name may be in any letter case.
func (l List) Without(name string) List {
	name, _ = ParseName(name) // a bad one is in no list
	return l.Put(name, "")
}

// Put is Set with no checks. An empty value removes the attribute.
func (l List) Put(name, value string) List {
	before, after := l, List("")
	for rest := l; rest != ""; {
		listed, _, next := Cut(rest)
		if string(listed) >= name {
			if before, after = l[:len(l)-len(rest)], rest; string(listed) == name {
				after = next
			}
			break
		}
		rest = next
	}
	if value == "" {
		return before + after
	}
	return before + List(AppendAttr(nil, name, value)) + after
}

// Check says why bytes from outside are not a List.
func (l List) Check() (err error) {
	var again List
	for name, value := range l.All() {
		if again, err = again.Add(name, value); err != nil {
			return err
		}
	}
	if again != l {
		return errors.New("malformed attributes")
	}
	return nil
}

// Get returns an attribute's value, by its name in lower case.
func (l List) Get(name string) string {
	for listed, value := range l.All() {
		if listed == name {
			return value
		}
	}
	return ""
}

// All yields the names in order, with their values.
func (l List) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(l); rest != ""; {
			var name, value string
			if name, value, rest = Cut(rest); !yield(name, value) {
				return
			}
		}
	}
}

// AppendAttr adds to the bytes of a List an attribute whose name comes after all that it has.
func AppendAttr[T ~string | ~[]byte](list []byte, name string, value T) []byte {
	return append(AppendHead(list, name, len(value)), value...)
}

// AppendHead is AppendAttr up to the value, which the caller appends.
func AppendHead(list []byte, name string, valueBytes int) []byte {
	list = append(binary.AppendUvarint(list, uint64(len(name))), name...)
	return binary.AppendUvarint(list, uint64(valueBytes))
}

// Cut splits off the first attribute of a List, or of its bytes.
func Cut[T ~string | ~[]byte](list T) (name, value, rest T) {
	name, rest = cutSized(list)
	value, rest = cutSized(rest)
	return name, value, rest
}

// cutSized reads a length of one or two bytes, and then that much. Bad data gives what there is.
func cutSized[T ~string | ~[]byte](data T) (item, rest T) {
	if len(data) == 0 {
		return item, rest
	}
	size, start := int(data[0]), 1
	if size >= 0x80 && len(data) > 1 {
		size, start = size&0x7f|int(data[1])<<7, 2
	}
	end := min(start+size, len(data))
	return data[start:end], data[end:]
}
