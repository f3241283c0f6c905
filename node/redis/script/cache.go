package script

import (
	"sync"
)

const (
	// maxCacheBytes holds about 800 scripts the size of a limiter's. With the garbage that compiling leaves
	// beside them, that is under 32 MiB.
	maxCacheBytes = 8 << 20
	// longSourceBytes is the length from which scripts are compiled one at a time. That can take 1,000 times the length.
	longSourceBytes = 1 << 10
)

// A Cache keeps compiled scripts. When it is full it drops some at random, and those that were pinned last;
// their clients get NOSCRIPT and send them again. The zero value is empty, and it is safe for concurrent use.
type Cache struct {
	compiling sync.Mutex // held for a long source

	mu             sync.RWMutex // guards the rest
	pinned, others map[ID]*Script
	bytes          int
}

// Get returns a script or nil.
func (c *Cache) Get(id ID) *Script {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.pinned[id]; s != nil {
		return s
	}
	return c.others[id]
}

// Add compiles a source unless it is known. Pin one that clients call by its ID. The error is a reply.
func (c *Cache) Add(source []byte, pin bool) (s *Script, err error) {
	if s = c.Get(IDOf(source)); s == nil {
		s, err = c.compile(source)
	} else if !pin {
		return s, nil
	}
	if err == nil {
		c.put(s, pin)
	}
	return s, err
}

func (c *Cache) compile(source []byte) (*Script, error) {
	if len(source) >= longSourceBytes {
		c.compiling.Lock()
		defer c.compiling.Unlock()
	}
	return Compile(source)
}

func (c *Cache) put(s *Script, pin bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinned == nil {
		c.pinned, c.others = map[ID]*Script{}, map[ID]*Script{}
	}
	if c.pinned[s.ID] != nil {
		return
	}
	if c.others[s.ID] != nil {
		delete(c.others, s.ID)
	} else {
		c.bytes += s.Bytes
	}
	c.shed(c.others)
	c.shed(c.pinned)
	if pin {
		c.pinned[s.ID] = s
	} else {
		c.others[s.ID] = s
	}
}

func (c *Cache) shed(scripts map[ID]*Script) {
	for id, s := range scripts {
		if c.bytes <= maxCacheBytes {
			return
		}
		c.bytes -= s.Bytes
		delete(scripts, id)
	}
}

// Flush drops every script.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinned, c.others, c.bytes = nil, nil, 0
}
