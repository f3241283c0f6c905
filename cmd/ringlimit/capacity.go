package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/docker/go-units"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/logs"
	"github.com/ringlimit/ringlimit/ringbuf"
)

const (
	// minMemory covers the first pages of every partition, with room to spare.
	minMemory = 16 << 20
	// processMemory is what a node takes with no counts, rules or clients.
	processMemory = 48 << 20
	// reservedFiles are kept from clients, for the snapshot, peers, HTTP and the connections being refused.
	reservedFiles = 512
)

// hostMemory is the container's limit, or else the machine's memory.
func hostMemory() (uint64, error) {
	host, err := memlimit.FromSystem()
	if container, noLimit := memlimit.FromCgroup(); noLimit == nil {
		host = min(host, container)
	}
	return host, err
}

func (f *serveCommand) maxMemory() (int64, error) {
	if f.Maxmemory == "" {
		host, err := hostMemory()
		if err != nil {
			return 0, fmt.Errorf("set --maxmemory, as the size of the host's memory is unknown: %w", err)
		}
		return int64(min(max(host/2, minMemory), ringbuf.MaxTableBytes)), nil
	}
	size, err := units.RAMInBytes(f.Maxmemory)
	if err != nil || size < minMemory || size > ringbuf.MaxTableBytes {
		return 0, fmt.Errorf("--maxmemory %q must be a size from %dmb to %dgb", f.Maxmemory, minMemory>>20, ringbuf.MaxTableBytes>>30)
	}
	return size, nil
}

// maxClientMemory reads --maxmemory-clients, which Redis also takes as a percentage. It is 0 for the default.
func (f *serveCommand) maxClientMemory(maxMemory int64) (int64, error) {
	if f.MaxmemoryClients == "" {
		return 0, nil
	}
	size, err := units.RAMInBytes(f.MaxmemoryClients)
	if digits, ok := strings.CutSuffix(f.MaxmemoryClients, "%"); ok {
		var percent uint64
		percent, err = strconv.ParseUint(digits, 10, 8)
		size = maxMemory * int64(percent) / 100
	}
	if err != nil || size < budget.MinBytes {
		return 0, fmt.Errorf("--maxmemory-clients %q must be a size, or a percentage of --maxmemory, of at least %dmb",
			f.MaxmemoryClients, budget.MinBytes>>20)
	}
	return size, nil
}

// maxRuleMemory reads --maxmemory-rules. It is 0, for no bound, on a host whose memory is unknown.
func (f *serveCommand) maxRuleMemory(maxMemory int64) (int64, error) {
	if f.MaxmemoryRules == "" {
		host, _ := hostMemory()
		return defaultRuleMemory(int64(host), maxMemory), nil
	}
	size, err := units.RAMInBytes(f.MaxmemoryRules)
	if err != nil || size < 1<<20 {
		return 0, fmt.Errorf("--maxmemory-rules %q must be a size of at least 1mb", f.MaxmemoryRules)
	}
	return size, nil
}

// defaultRuleMemory is what full counts would leave. A --maxmemory that leaves nothing must not shut out all rules.
func defaultRuleMemory(host, maxMemory int64) int64 { return max(host-maxMemory-processMemory, host/8) }

// maxClients is --maxclients, or less if that many would use up the process's open files.
func (f *serveCommand) maxClients(log *logs.Logger) int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return f.Maxclients
	}
	room := files.Cur - min(reservedFiles, files.Cur*3/4)
	if room >= uint64(f.Maxclients) {
		return f.Maxclients
	}
	log.Warn("lowered --maxclients to fit the limit on open files; raise that with ulimit -n", "maxclients", room, "open_files", files.Cur)
	return int(room)
}
