package interp

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua's table functions count the items at a list's end that have been set to nil, so these replace them.
func (vm *Machine) tableLibrary() *lua.LTable {
	return vm.library(map[string]func(*Machine) int{
		"concat": (*Machine).joinList, "insert": (*Machine).insert, "remove": (*Machine).remove,
		"sort": (*Machine).sortList, "maxn": (*Machine).maxIndex,
		"getn": func(vm *Machine) int { return vm.Result(lua.LNumber(vm.ListLength(vm.CheckTable(1)))) },
	})
}

// length is the # operator.
func (vm *Machine) length() int {
	switch v := vm.Get(1).(type) {
	case lua.LString:
		return vm.Result(lua.LNumber(len(v)))
	case *lua.LTable:
		return vm.Result(lua.LNumber(vm.ListLength(v)))
	}
	return vm.Fail("attempt to get length of a %s value", vm.Get(1).Type())
}

// ListLength is an index whose item is set while the next is nil, as in Lua.
func (vm *Machine) ListLength(list *lua.LTable) int {
	length := list.Len()
	if length == arrayItems {
		length += sort.Search(MaxListItems+1-arrayItems, func(i int) bool { return Item(list, arrayItems+1+i) == lua.LNil })
		vm.limitList(length)
	}
	return length
}

func (vm *Machine) limitList(items int) {
	if items > MaxListItems {
		vm.Fail("a list can have at most %d items in a script", MaxListItems)
	}
}

// Item is RawGetInt for any index.
func Item(list *lua.LTable, i int) lua.LValue {
	if 1 <= i && i <= arrayItems {
		return list.RawGetInt(i)
	}
	return list.RawGetH(lua.LNumber(i))
}

// nextItem is the function that ipairs returns.
func (vm *Machine) nextItem() int {
	i := vm.ArgInt(2) + 1
	item := Item(vm.CheckTable(1), i)
	if item == lua.LNil {
		return 0
	}
	return vm.Results(lua.LNumber(i), item)
}

func (vm *Machine) writableList() (list *lua.LTable, length int) {
	vm.checkWritable()
	return vm.CheckTable(1), vm.ListLength(vm.CheckTable(1))
}

func (vm *Machine) insert() int {
	list, length := vm.writableList()
	if vm.GetTop() != 2 && vm.GetTop() != 3 {
		vm.Fail("wrong number of arguments to 'insert'")
	}
	at := length + 1
	if vm.GetTop() == 3 {
		at = vm.ArgInt(2)
	}
	vm.chargeShift(at, length)
	for i := length; i >= at; i-- {
		list.RawSetInt(i+1, Item(list, i))
	}
	list.RawSetInt(at, vm.Get(-1))
	return 0
}

func (vm *Machine) remove() int {
	list, length := vm.writableList()
	at := vm.OptionalInt(2, length)
	if at < 1 || at > length {
		return 0
	}
	if length <= arrayItems {
		vm.Charge((length - at) / StepBytes)
		return vm.Result(list.Remove(at))
	}
	vm.chargeShift(at, length)
	removed := Item(list, at)
	for i := at; i <= length; i++ {
		list.RawSetInt(i, Item(list, i+1))
	}
	return vm.Result(removed)
}

// chargeShift counts moving the items from first to last. Each outside the array is a step.
func (vm *Machine) chargeShift(first, last int) {
	inArray := max(min(last, arrayItems)-max(first, 1), 0)
	vm.Charge(max(last-first, 0) - inArray + inArray/scanBytes)
}

func (vm *Machine) sortList() int {
	list, length := vm.writableList()
	less := vm.LessThan
	if order := vm.OptFunction(2, nil); order != nil {
		less = func(a, b lua.LValue) bool { return lua.LVAsBool(vm.apply(order, a, b)) }
	}
	items := make([]lua.LValue, length)
	for i := range items {
		items[i] = Item(list, i+1)
	}
	sort.Slice(items, func(i, j int) bool {
		text, _ := items[i].(lua.LString)
		vm.Charge(1 + len(text)/StepBytes)
		return less(items[i], items[j])
	})
	for i, item := range items {
		list.RawSetInt(i+1, item)
	}
	return 0
}

func (vm *Machine) maxIndex() int {
	var most lua.LNumber
	vm.CheckTable(1).ForEach(func(key, _ lua.LValue) {
		vm.Charge(1)
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	})
	return vm.Result(most)
}

// joinList is table.concat.
func (vm *Machine) joinList() int {
	list, separator := vm.CheckTable(1), ""
	if vm.Get(2) != lua.LNil {
		separator = vm.ArgText(2)
	}
	var text []byte
	for i, last := vm.OptionalInt(3, 1), vm.OptionalInt(4, vm.ListLength(list)); i <= last; i++ {
		item := Item(list, i)
		if !lua.LVCanConvToString(item) {
			vm.Fail("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		if text = vm.Grow(text, asText(item)); i < last {
			text = vm.Grow(text, separator)
		}
	}
	return vm.Result(lua.LString(text))
}

func (vm *Machine) unpack() int {
	list := vm.CheckTable(1)
	first, last := vm.OptionalInt(2, 1), vm.OptionalInt(3, vm.ListLength(list))
	n := max(last-first+1, 0)
	if n > MaxValues {
		vm.Fail("too many results to unpack")
	}
	vm.Charge(n)
	for i := first; i <= last; i++ {
		vm.Push(Item(list, i))
	}
	return n
}

// Field reads a string from a table such as {err = "..."}.
func Field(v lua.LValue, name string) (string, bool) {
	table, ok := v.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := table.RawGetString(name).(lua.LString)
	return string(text), ok
}
