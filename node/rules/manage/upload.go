package manage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/support"
)

// All the rules may not fit one command, so they arrive in pieces (UPLOAD) and are then put in force at once (APPLY).
// They come encoded, which leaves the cost of reading YAML with the sender.
const (
	uploadHeader   = "ringlimit rules 3\n" // then a line of JSON for what the file omits, and its entries
	maxUploads     = 16
	maxUploadBytes = 256 << 20 // of all uploads together
	maxUploadID    = 64
	uploadLife     = time.Minute // after its last piece
)

// EncodeUpload returns the bytes to upload for a file.
func EncodeUpload(file *rulefile.File) []byte {
	omitted, _ := json.Marshal(file.Omitted) // cannot fail
	return slices.Concat([]byte(uploadHeader), omitted, []byte("\n"), file.Encode())
}

func decodeUpload(data []byte, size string) (*rulefile.File, error) {
	if data == nil || size != strconv.Itoa(len(data)) {
		return nil, errUploadLost
	}
	encoded, ok := bytes.CutPrefix(data, []byte(uploadHeader))
	omitted, encoded, _ := bytes.Cut(encoded, []byte("\n"))
	var file rulefile.File
	if !ok || json.Unmarshal(omitted, &file.Omitted) != nil {
		return nil, errors.New("the upload is not from `ringlimit rules apply` of this node's release")
	}
	entries, err := rules.ParseBatch(encoded)
	if err != nil {
		return nil, err
	}
	file.Table = rules.NewTable(entries)
	return &file, file.Check()
}

type uploads struct {
	mu    sync.Mutex // guards what follows
	byID  map[string]*upload
	bytes int
}

type upload struct {
	data   []byte
	expiry *time.Timer
	trial  atomic.Pointer[support.Proposal] // once IMPACT has asked
}

var errUploadLost = errors.New("the upload is incomplete or has expired; send all of it to one node")

func (u *uploads) add(id, offset string, piece []byte, room rules.Room) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	up := u.byID[id]
	switch {
	case len(id) > maxUploadID:
		return fmt.Errorf("an upload's id has at most %d bytes", maxUploadID)
	case u.bytes+len(piece) > maxUploadBytes || up == nil && len(u.byID) >= maxUploads:
		return fmt.Errorf("a node holds at most %d uploads, of %d MB in all", maxUploads, maxUploadBytes>>20)
	case up == nil && offset == "0":
		up = &upload{expiry: time.AfterFunc(uploadLife, func() { u.take(id) })}
		u.byID[id] = up
	case up == nil || offset != strconv.Itoa(len(up.data)):
		return errUploadLost
	}
	if err := room.Check(u.bytes + len(piece)); err != nil {
		u.remove(id)
		return err
	}
	up.expiry.Reset(uploadLife)
	up.data, u.bytes = rules.Append(up.data, piece), u.bytes+len(piece)
	return nil
}

// find returns an upload with its bytes so far, and lets it live longer.
func (u *uploads) find(id string) (*upload, []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	up := u.byID[id]
	if up == nil {
		return nil, nil
	}
	up.expiry.Reset(uploadLife)
	return up, up.data
}

func (u *uploads) take(id string) []byte {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.remove(id)
}

func (u *uploads) remove(id string) []byte {
	up := u.byID[id]
	if up == nil {
		return nil
	}
	up.expiry.Stop()
	delete(u.byID, id)
	u.bytes -= len(up.data)
	return up.data
}

func (m *manager) upload(c *command.Call) error {
	c.OK()
	return refusal(m.uploads.add(string(c.Args[2]), string(c.Args[3]), c.Args[4], m.rules.Room()))
}
