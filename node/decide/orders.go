package decide

import "bytes"

// orders gathers the steps of one stage that are for other nodes. Those of a shared count are mostly alike, and then
// travel as one order.
type orders struct {
	list  []order
	text  []byte
	steps []sentStep
	open  map[int]int // by slot: its last order, if a step can join that
}

type order struct {
	slot       int
	start, end int // in text
	once       bool
}

type sentStep struct {
	plan  *plan
	step  *step
	order int
}

func (o *orders) add(p *plan, s *step) {
	start := len(o.text)
	o.text = s.appendOrder(o.text)
	// A second run of the order must find it as it came, which FORCE would not leave it.
	joins := s.takesShared() && !s.forces()
	last, isOpen := o.open[s.slot]
	if isOpen && joins && o.join(&o.list[last], start) {
		o.steps = append(o.steps, sentStep{p, s, last})
		return
	}
	if joins {
		o.open[s.slot] = len(o.list)
	} else if isOpen {
		delete(o.open, s.slot) // so that no later step passes this one
	}
	once := s.verb == undo && p.ID == nil || s.verb == Refund || s.verb == Reset
	o.steps, o.list = append(o.steps, sentStep{p, s, len(o.list)}), append(o.list, order{s.slot, start, len(o.text), once})
}

// join makes an order stand for the one at the end of text too, if they are alike.
func (o *orders) join(to *order, start int) (joined bool) {
	calls := &o.text[to.start]
	if *calls == maxAlike || !bytes.Equal(o.text[to.start+1:to.end], o.text[start+1:]) {
		return false
	}
	*calls++
	o.text = o.text[:start]
	return true
}

// exchange ends a stage. It gives each step its result, and then visits it.
func (o *orders) exchange(host Host, waiting []*plan, visit func(*plan, *step)) {
	for _, each := range o.list {
		host.Send(each.slot, o.text[each.start:each.end], each.once)
	}
	replies := host.Await()
	if len(o.steps) > 1 {
		fetch(waiting)
	}
	for _, sent := range o.steps {
		sent.step.readResult(&replies[sent.order])
		visit(sent.plan, sent.step)
	}
	clear(o.open)
	clear(o.steps)
	o.list, o.text, o.steps = o.list[:0], o.text[:0], o.steps[:0]
}
