package manage

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

// All the rules may not fit one command, so they arrive in pieces (UPLOAD) and are then put in force at once (APPLY).
// They come encoded, which leaves the cost of reading YAML with the sender.
const (
	uploadHeader   = "ringlimit rules 3\n" // then a line of JSON for what the file omits, and its entries
	maxUploadBytes = 256 << 20
)

// EncodeUpload returns the bytes to upload for a file.
func EncodeUpload(file *rulefile.File) []byte {
	omitted, _ := json.Marshal(file.Omitted) // cannot fail
	return slices.Concat([]byte(uploadHeader), omitted, []byte("\n"), file.Encode())
}

func decodeUpload(data []byte) (*rulefile.File, error) {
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
