package limit

// traits are all that other packages know of a kind of limit.
var traits = [len(counters)]struct {
	name                               string
	slides, billed, paces, holdsPlaces bool
}{
	Window:     {name: "window", slides: true},
	Period:     {name: "calendar", billed: true},
	Bucket:     {name: "bucket", paces: true},
	Concurrent: {name: "concurrent", holdsPlaces: true},
}

// String is the word for the kind in reports.
func (k Kind) String() string { return traits[k].name }

// Slides reports whether the limit's count is hits that expire one by one, which another window can inherit.
func (l *Limit) Slides() bool { return traits[l.Kind].slides }

// IsBilled reports whether the limit's count is a calendar count or a total, which somebody may be billed by.
func (l *Limit) IsBilled() bool { return traits[l.Kind].billed }

// Paces reports whether a call with a delay can take from the limit ahead of time.
func (l *Limit) Paces() bool { return traits[l.Kind].paces }

// HoldsPlaces reports whether the limit counts calls in flight, whose waits are only hints.
func (l *Limit) HoldsPlaces() bool { return traits[l.Kind].holdsPlaces }
