package rules

// A Draft gathers changes to a table, so that each sees those before it and the table is rebuilt only once.
// None may change a policy's definition or the declared units.
type Draft struct {
	table   *Table
	written map[Key]Entry
}

// Draft returns one with no changes yet.
func (t *Table) Draft() *Draft { return &Draft{table: t, written: map[Key]Entry{}} }

// Get is Table.Get after the changes so far.
func (d *Draft) Get(k Key) (Entry, bool) {
	switch e, written := d.written[k]; {
	case !written:
		return d.table.Get(k)
	case e.Deleted:
		return Entry{}, false
	default:
		return e, true
	}
}

// Add takes in a change.
func (d *Draft) Add(change Batch) {
	for e := range change.All() {
		d.written[e.Key] = e
	}
}

// Change returns all the changes as one, which has each key once.
func (d *Draft) Change() (change Batch) {
	for _, e := range d.written {
		change.Add(e)
	}
	return change
}
