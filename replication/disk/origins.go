package disk

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk/section"
)

// A graceful stop leaves a note that lets the next start carry its origins on. Only one start may ever do so. So the
// note is removed before it is used, and is good only beside the very lock file that it was written with: no tool that
// copies or restores files can set an inode's number and change time. A copy of a whole volume keeps both, so the note
// also names its node, its device and the kernel's boot, and lapses. A volume that is rolled back in place under a running
// kernel still passes: a new container has nothing else by which to tell that from a restart.
// Without a good note the node begins new origins, which costs only a few bytes.

const (
	originsFile = "origins.json"
	originsLife = time.Hour
	bootIDFile  = "/proc/sys/kernel/random/boot_id" // the same in every container of a machine
)

type originsNote struct {
	Seal    seal   `json:"seal"`
	WallMs  int64  `json:"wall_ms"`
	Origins []byte `json:"origins"`
}

type seal struct {
	Node      string `json:"node"`
	Boot      string `json:"boot"`
	Device    uint64 `json:"device"`
	Inode     uint64 `json:"inode"`
	ChangedNs int64  `json:"changed_ns"`
}

func (f *Folder) seal(node string) (seal, error) {
	var lock unix.Stat_t
	err := unix.Stat(f.path(lockFile), &lock)
	return seal{node, bootID(), uint64(lock.Dev), lock.Ino, lock.Ctim.Nano()}, err //nolint:unconvert // Dev is narrower on macOS
}

// bootID is empty on a system that has none.
func bootID() string {
	id, _ := os.ReadFile(bootIDFile)
	return strings.TrimSpace(string(id))
}

// breakSeal makes every note so far worthless, even if it is put back.
func (f *Folder) breakSeal() error { return os.Chtimes(f.path(lockFile), time.Now(), time.Now()) }

func (c *Counts) leaveOrigins() (err error) {
	note := originsNote{WallMs: c.Now().WallMs}
	c.Step(func(m *custody.Machine, _ time.Duration) { note.Origins = m.Origins() })
	if len(note.Origins) == 0 {
		return nil
	}
	if note.Seal, err = c.Folder.seal(c.Name); err != nil {
		return err
	}
	text, _ := json.Marshal(note) // none of its types can fail
	return section.Replace(c.Folder.path(originsFile), text)
}

// takeOrigins follows the machine's EndLoad.
func (c *Counts) takeOrigins() error {
	text, err := os.ReadFile(c.Folder.path(originsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var note originsNote
	readErr := json.Unmarshal(text, &note)
	found, sealErr := c.Folder.seal(c.Name)
	age := time.Duration(c.Now().WallMs-note.WallMs) * time.Millisecond
	err = errors.Join(readErr, sealErr, c.Folder.breakSeal(), os.Remove(c.Folder.path(originsFile)), section.Sync(c.Folder.dir))
	if err == nil && found == note.Seal && age >= 0 && age < originsLife {
		c.Step(func(m *custody.Machine, _ time.Duration) { m.CarryOn(note.Origins) })
	}
	return err
}

func (c *Counts) noteOriginsLost(err error) {
	if err != nil {
		c.Folder.log.Warn("this restart adds a few bytes to each count that is charged after it, as a crash does", "error", err)
	}
}
