package tally

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// MaxServices are counted by name. The rest, and names over maxServiceBytes, are counted as OtherServices.
	MaxServices     = 256
	OtherServices   = "(other)"
	maxServiceBytes = 128

	// RecentSeconds is the span of Service.Recent.
	RecentSeconds = 10
	// Every reviewSeconds, up to maxSwaps busy strangers take the places of quiet services. That also bounds
	// how fast clients can make new series in Prometheus.
	reviewSeconds = RecentSeconds
	maxSwaps      = 8
	// fade is what remains of a service's merit after each review: half after ten minutes.
	fade = 0.9885
	// leastMerit is that of a service last called once, about an hour ago. Below it, one call earns its place.
	leastMerit = (1 - fade) / 64
)

// services decides which services are counted by name: the first to come, and then the busiest.
type services struct {
	index atomic.Pointer[index]
	other *service
	seed  maphash.Seed
	mu    sync.Mutex // guards changes of index; it comes after any other lock
}

type service struct {
	hash    uint64
	columns []column // one for each sheet
	name    string

	// The Tally's lock guards these.
	totals [RecentSeconds + 1]Counts // at the last ticks, newest first
	merit  float64                   // a moving average of the calls between reviews
}

type column struct {
	Counts
	_ [64 - 8*results]byte // a cache line each
}

func (v *services) init(sheets int) {
	v.other = &service{name: OtherServices, columns: make([]column, sheets)}
	v.seed = maphash.MakeSeed()
	v.index.Store(newIndex(nil))
}

func (v *services) newService(name string) *service {
	return &service{hash: maphash.String(v.seed, name), name: name, columns: make([]column, len(v.other.columns))}
}

// meet returns where to count a service that was not in the index. The caller holds the sheet.
func (v *services) meet(s *sheet, hash uint64, name []byte) *service {
	if len(name) > maxServiceBytes || string(name) == OtherServices {
		return v.other
	}
	// The index may have grown since the caller's batch began.
	if x := v.index.Load(); len(x.all) < MaxServices {
		return v.add(hash, name)
	} else if found := x.find(hash, name); found != nil {
		return found
	}
	s.strangers.count(hash, nil, name)
	return v.other
}

func (v *services) add(hash uint64, name []byte) *service {
	v.mu.Lock()
	defer v.mu.Unlock()
	x := v.index.Load()
	if found := x.find(hash, name); found != nil || len(x.all) == MaxServices {
		return cmp.Or(found, v.other)
	}
	added := v.newService(string(name))
	v.index.Store(newIndex(append(slices.Clip(x.all), added)))
	return added
}

// A Service is what has been counted for one name.
type Service struct {
	Name   Name   `json:"name"`
	Total  Counts `json:"-"`      // since it was last given a name of its own
	Recent Counts `json:"recent"` // in the last RecentSeconds
}

// Services describes those counted by name, and last OtherServices.
func (t *Tally) Services() []Service {
	t.mu.Lock()
	defer t.mu.Unlock()
	all, totals := t.serviceTotals()
	described := make([]Service, len(all))
	for i, s := range all {
		described[i] = Service{Name(s.name), totals[i], s.recent()}
	}
	return described
}

func (s *service) recent() Counts { return s.totals[0].minus(s.totals[RecentSeconds]) }

func (t *Tally) serviceTotals() (all []*service, totals []Counts) {
	all = append(slices.Clip(t.services.index.Load().all), t.services.other)
	totals = make([]Counts, len(all))
	t.eachSheet(func(sheet *sheet) {
		for i, s := range all {
			totals[i] = totals[i].Plus(s.columns[sheet.column].Counts)
		}
	})
	return all, totals
}

func (t *Tally) tickServices() {
	all, totals := t.serviceTotals()
	for i, s := range all {
		copy(s.totals[1:], s.totals[:])
		s.totals[0] = totals[i]
	}
	if t.ticks%reviewSeconds != 0 {
		return
	}
	for _, s := range all {
		s.merit = fade*s.merit + (1-fade)*float64(s.recent().Calls())
	}
	strangers := map[string]uint64{}
	t.eachSheet(func(s *sheet) {
		s.strangers.each(func(e *entry) { strangers[string(e.service())] += e.count })
		s.strangers.restart()
	})
	if len(strangers) > 0 {
		t.services.swap(strangers)
	}
}

// swap gives the busiest strangers the places of the quietest services. A stranger's first call is no merit,
// or a flood of made-up names would keep replacing each other.
func (v *services) swap(strangers map[string]uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	x := v.index.Load()
	standing := func(s *service) float64 { return max(s.merit, float64(s.recent().Calls())) }
	all := slices.SortedFunc(slices.Values(x.all), func(a, b *service) int { return cmp.Compare(standing(a), standing(b)) })
	names := slices.SortedFunc(maps.Keys(strangers), func(a, b string) int { return cmp.Compare(strangers[b], strangers[a]) })
	names = slices.DeleteFunc(names, func(name string) bool { return x.find(maphash.String(v.seed, name), []byte(name)) != nil })
	for i, name := range names[:min(len(names), maxSwaps)] {
		calls := float64(strangers[name])
		if (calls-1)/2+leastMerit <= standing(all[i]) {
			break
		}
		all[i] = v.newService(name)
		all[i].merit = (1 - fade) * calls
	}
	v.index.Store(newIndex(all))
}
