package disk

import (
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/replication/disk/section"
)

const (
	membersFile = "members.json"
	// ForgetAfter is how long a running node remembers a member that it no longer sees.
	ForgetAfter = time.Hour
)

var membersFormat = section.Format{Name: "members", Version: 1}

// A Member is another node, as it was last seen.
type Member struct {
	Addr       string `json:"addr"`
	Zone       string `json:"zone,omitempty"`
	ClientAddr string `json:"client_addr,omitempty"`
	// AheadMs is how far its wall clock was ahead of this node's.
	AheadMs int64 `json:"ahead_ms,omitempty"`
	// Gone says that it stopped or was replaced, so it is not missed.
	Gone bool `json:"gone,omitempty"`
	// Drained says that it handed everything on when it left, so it holds no count that is worth waiting for.
	Drained bool `json:"drained,omitempty"`
}

type savedMembers struct {
	Format  int    `json:"format"`
	Name    string `json:"name,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Last says that this node had peers, and that they all handed everything on before it stopped.
	Last    bool              `json:"last,omitempty"`
	Members map[string]Member `json:"members"`
}

// Members is the file that says which cluster a folder belongs to, and who else is in it. It is safe for concurrent use.
type Members struct {
	folder *Folder

	mu      sync.Mutex // guards the rest
	state   savedMembers
	absent  map[string]time.Duration
	unsaved bool
	saved   bool // there should be a file
}

// Members reads the file for the node of that name. Under another name than it was written by, the folder is taken
// for a copy: its members are dropped, so that a restored backup does not call on the cluster that it came from.
func (f *Folder) Members(name string) (*Members, error) {
	m := &Members{folder: f, absent: map[string]time.Duration{}}
	damaged, err := f.load(membersFile, m.read)
	if err != nil {
		return nil, err
	}
	if m.state.Name != "" && m.state.Name != name {
		f.log.Warn("--dir was written under another name; this node keeps its counts and rules, and forgets its members",
			"written_by", m.state.Name)
		m.state, m.unsaved = savedMembers{Cluster: m.state.Cluster}, true
	}
	if m.state.Members == nil {
		m.state.Members = map[string]Member{}
	}
	m.state.Format, m.state.Name, m.saved = membersFormat.Version, name, damaged || f.has(membersFile)
	return m, nil
}

func (m *Members) read(file io.Reader) error {
	err := json.NewDecoder(file).Decode(&m.state) // which goes on past a field of another type
	if newer := membersFormat.Check(m.state.Format); newer != nil {
		return newer
	}
	return err
}

// Cluster is the id of the folder's cluster, or "".
func (m *Members) Cluster() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Cluster
}

// SetCluster ties the folder to a cluster.
func (m *Members) SetCluster(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsaved = m.unsaved || m.state.Cluster != id
	m.state.Cluster = id
}

// Last reports whether every peer that this node had has left, and handed everything on.
func (m *Members) Last() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Last
}

// All returns the members by name.
func (m *Members) All() map[string]Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.state.Members)
}

// Linked notes a member that is in sight, and returns what was known of it before.
func (m *Members) Linked(name string, member Member) (before Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before = m.state.Members[name]
	m.set(name, member)
	m.state.Last = false
	delete(m.absent, name)
	return before
}

// Drained notes a member that has handed everything on, and left.
func (m *Members) Drained(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	member := m.state.Members[name]
	member.Drained, member.Gone = true, true
	m.set(name, member)
	m.state.Last = !slices.ContainsFunc(slices.Collect(maps.Values(m.state.Members)), func(m Member) bool { return !m.Drained })
}

// Forget notes that a member is gone for good, so that no start waits for it.
func (m *Members) Forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if member, known := m.state.Members[name]; known {
		member.Drained, member.Gone = true, true
		m.set(name, member)
	}
}

func (m *Members) set(name string, member Member) {
	m.unsaved = m.unsaved || m.state.Members[name] != member
	m.state.Members[name] = member
}

// Age lets time pass for the members that are not in sight. Those that are not lost either are gone.
func (m *Members) Age(elapsed time.Duration, inSight, lost map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, member := range m.state.Members {
		if inSight[name] {
			continue
		}
		member.Gone = !lost[name]
		m.set(name, member)
		m.absent[name] += elapsed
		if m.absent[name] > ForgetAfter {
			delete(m.state.Members, name)
			delete(m.absent, name)
			m.unsaved = true
		}
	}
}

// Save writes the file if it is out of date, or was removed. It is for one goroutine at a time.
func (m *Members) Save() error {
	if err := m.folder.hold(); err != nil {
		return err
	}
	removed := !m.folder.has(membersFile)
	m.mu.Lock()
	due := m.unsaved || m.saved && removed
	data, err := json.Marshal(m.state)
	m.unsaved, m.saved = false, m.saved || due
	m.mu.Unlock()
	if !due || err != nil {
		return err
	}
	if err = section.Replace(m.folder.path(membersFile), append(data, '\n')); err != nil {
		m.mu.Lock()
		m.unsaved = true
		m.mu.Unlock()
	}
	return err
}
