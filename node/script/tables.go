package script

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua's table functions count the items at a list's end that have been set to nil, so these replace them.
func (r *runner) tableLibrary() *lua.LTable {
	return r.library(map[string]func(*runner) int{
		"concat": (*runner).joinList, "insert": (*runner).insert, "remove": (*runner).remove, "sort": (*runner).sortList, "maxn": (*runner).maxIndex,
		"getn": func(r *runner) int { return r.result(lua.LNumber(r.listLength(r.CheckTable(1)))) },
	})
}

// length is the # operator.
func (r *runner) length() int {
	switch v := r.Get(1).(type) {
	case lua.LString:
		return r.result(lua.LNumber(len(v)))
	case *lua.LTable:
		return r.result(lua.LNumber(r.listLength(v)))
	}
	return r.fail("attempt to get length of a %s value", r.Get(1).Type())
}

func (r *runner) listLength(list *lua.LTable) int {
	length := list.Len()
	if length > maxListItems {
		r.fail("a list can have at most %d items in a script", maxListItems)
	}
	return length
}

func (r *runner) writableList() (list *lua.LTable, length int) {
	r.checkWritable()
	return r.CheckTable(1), r.listLength(r.CheckTable(1))
}

func (r *runner) insert() int {
	list, length := r.writableList()
	if r.GetTop() != 2 && r.GetTop() != 3 {
		r.fail("wrong number of arguments to 'insert'")
	}
	at := length + 1
	if r.GetTop() == 3 {
		at = r.checkInt(2)
	}
	r.charge(max(length-at, 0) / scanBytes)
	for i := length; i >= at; i-- {
		list.RawSetInt(i+1, list.RawGet(lua.LNumber(i)))
	}
	list.RawSetInt(at, r.Get(-1))
	return 0
}

func (r *runner) remove() int {
	list, length := r.writableList()
	at := r.optInt(2, length)
	if at < 1 || at > length {
		return 0
	}
	r.charge((length - at) / stepBytes)
	return r.result(list.Remove(at))
}

func (r *runner) sortList() int {
	list, length := r.writableList()
	less := r.LessThan
	if order := r.OptFunction(2, nil); order != nil {
		less = func(a, b lua.LValue) bool { return lua.LVAsBool(r.apply(order, a, b)) }
	}
	items := make([]lua.LValue, length)
	for i := range items {
		items[i] = list.RawGetInt(i + 1)
	}
	sort.Slice(items, func(i, j int) bool {
		text, _ := items[i].(lua.LString)
		r.charge(1 + len(text)/stepBytes)
		return less(items[i], items[j])
	})
	for i, item := range items {
		list.RawSetInt(i+1, item)
	}
	return 0
}

func (r *runner) maxIndex() int {
	var most lua.LNumber
	r.CheckTable(1).ForEach(func(key, _ lua.LValue) {
		r.charge(1)
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	})
	return r.result(most)
}

// joinList is table.concat.
func (r *runner) joinList() int {
	list, separator := r.CheckTable(1), ""
	if r.Get(2) != lua.LNil {
		separator = r.checkText(2)
	}
	var text []byte
	for i, last := r.optInt(3, 1), r.optInt(4, r.listLength(list)); i <= last; i++ {
		item := list.RawGet(lua.LNumber(i))
		if !lua.LVCanConvToString(item) {
			r.fail("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		if text = r.grow(text, asText(item)); i < last {
			text = r.grow(text, separator)
		}
	}
	return r.result(lua.LString(text))
}

// unpack reads by RawGet, since gopher-lua's RawGetInt does not find an index below 1.
func (r *runner) unpack() int {
	list := r.CheckTable(1)
	first, last := r.optInt(2, 1), r.optInt(3, r.listLength(list))
	n := max(last-first+1, 0)
	if n > maxListItems {
		r.fail("too many results to unpack")
	}
	r.charge(n)
	for i := first; i <= last; i++ {
		r.Push(list.RawGet(lua.LNumber(i)))
	}
	return n
}
