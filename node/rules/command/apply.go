package command

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/rules"
)

// All the rules may not fit one command, so they arrive in pieces (UPLOAD) and are then put in force at once (APPLY).
// They come encoded, which leaves the cost of reading YAML with the sender.
const (
	uploadHeader   = "ringlimit rules 1\n"
	maxUploads     = 16
	maxUploadBytes = 256 << 20 // of all uploads together
	maxUploadID    = 64
	uploadLife     = time.Minute // after its last piece
	maxDiffLines   = 10_000
)

// EncodeUpload returns the bytes to upload for a table.
func EncodeUpload(t *rules.Table) []byte { return append([]byte(uploadHeader), t.Encode()...) }

type uploads struct {
	mu    sync.Mutex // guards what follows
	byID  map[string]*upload
	bytes int
}

type upload struct {
	data   []byte
	expiry *time.Timer
}

var errUploadLost = errors.New("the upload is incomplete or has expired; send all of it to one node")

func (u *uploads) add(id, offset, piece string) error {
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
	up.expiry.Reset(uploadLife)
	up.data, u.bytes = rules.Append(up.data, []byte(piece)), u.bytes+len(piece)
	return nil
}

func (u *uploads) take(id string) []byte {
	u.mu.Lock()
	defer u.mu.Unlock()
	up := u.byID[id]
	if up == nil {
		return nil
	}
	up.expiry.Stop()
	delete(u.byID, id)
	u.bytes -= len(up.data)
	return up.data
}

func (r *request) upload(out []byte) ([]byte, error) {
	return redcon.AppendOK(out), r.uploads.add(r.args[0], r.args[1], r.args[2])
}

// apply replaces all the rules and memberships, and replies with the lines of the difference and a summary.
func (r *request) apply(out []byte) ([]byte, error) {
	dryRun := len(r.args) == 3
	if dryRun && !strings.EqualFold(r.args[2], "dryrun") {
		return nil, errUsage
	}
	want, err := decodeUpload(r.uploads.take(r.args[0]), r.args[1])
	if err != nil {
		return nil, err
	}
	if dryRun {
		current := r.store.Set().Stored
		return appendStrings(out, describeChange(current, current.Diff(want))), nil
	}
	before, change, err := r.store.Replace(r.ctx, want)
	if err != nil {
		return nil, err
	}
	lines := describeChange(before, change)
	r.log.Info("rules applied", "change", lines[len(lines)-1], "client", r.client)
	return appendStrings(out, lines), nil
}

func decodeUpload(data []byte, size string) (*rules.Table, error) {
	if data == nil || size != strconv.Itoa(len(data)) {
		return nil, errUploadLost
	}
	encoded, ok := bytes.CutPrefix(data, []byte(uploadHeader))
	if !ok {
		return nil, errors.New("the upload is not from `ringlimit rules apply` of a release that this node knows")
	}
	entries, err := rules.ParseBatch(encoded)
	if err != nil {
		return nil, err
	}
	return rules.NewTable(entries), nil
}

// describeChange gives a line for each entry of a change, up to a bound, and then a summary.
func describeChange(before *rules.Table, change rules.Batch) (lines []string) {
	var added, changed, removed int
	shown := func(yield func(rules.Entry) bool) {
		for e := range change.All() {
			if added+changed+removed < maxDiffLines && !yield(e) {
				return
			}
			switch _, existed := before.Get(e.Key); {
			case e.Deleted:
				removed++
			case existed:
				changed++
			default:
				added++
			}
		}
	}
	for _, e := range rules.Sort(shown) {
		lines = append(lines, describeEdit(before, e))
	}
	if hidden := added + changed + removed - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", hidden))
	}
	return append(lines, fmt.Sprintf("%d added, %d changed, %d removed", added, changed, removed))
}

func describeEdit(before *rules.Table, e *rules.Entry) string {
	switch old, existed := before.Get(e.Key); {
	case e.Deleted:
		return "- " + old.String()
	case existed:
		return "~ " + old.String() + " -> " + e.Value()
	}
	return "+ " + e.String()
}
