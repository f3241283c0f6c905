package model

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxModelBytes = 256
	// mediaTokens is the most that an image, a sound or a file is estimated at, however many bytes it has.
	mediaTokens = 1500
)

// A request is what the meter needs from a body.
type request struct {
	model              string
	stream, background bool
	textBytes          int64
	ceiling, choices   int64 // 0 if not given
	wantsUsage         bool

	// These say how to ask for usage: where stream_options is or can go, and its other members, each with a comma.
	optionsFrom, optionsTo int64
	otherOptions           []byte
}

// settings are the names that decide a price, in each spelling that an API has. Servers differ in which of two they
// take, and many ignore letter case, so a second one or a look-alike is refused.
var settings = []string{
	"model", "stream", "stream_options", "include_usage", "background", "n", "max_tokens", "max_completion_tokens",
	"max_output_tokens", "maxOutputTokens", "generationConfig", "generation_config", "candidateCount", "candidate_count",
}

var foldedSettings = func() map[string]bool {
	folded := map[string]bool{}
	for _, name := range settings {
		folded[fold(name)] = true
	}
	return folded
}()

// fold leaves what the laxest of servers sees in a name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

type requestReader struct {
	walker
	request
}

func parseRequest(body []byte) (request, *Error) {
	var r requestReader
	r.reset(bytes.NewBuffer(body))
	if r.peek() != '{' {
		return request{}, invalid("The request's body must be a JSON object.")
	}
	r.optionsFrom = int64(bytes.IndexByte(body, '{')) + 1
	r.eachSetting(r.readSetting)
	if r.err == nil {
		if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
			r.fail(errors.New("something follows its object"))
		}
	}
	if r.err != nil {
		return request{}, invalid("The request's body cannot be read: %.200s.", strings.TrimPrefix(r.err.Error(), "jsontext: "))
	}
	return r.request, nil
}

// eachSetting calls read before each value of an object, with its folded name if that is a setting's.
func (r *requestReader) eachSetting(read func(setting string)) {
	var seen []string
	for range r.members {
		name := unquote(r.name)
		setting := fold(name)
		switch {
		case !foldedSettings[setting]:
			setting = ""
		case slices.Contains(seen, setting):
			r.fail(errors.New("it has " + name + " twice"))
		case !slices.Contains(settings, name):
			r.fail(errors.New("it has " + name + ", which is misspelt or in the wrong letter case"))
		default:
			seen = append(seen, setting)
		}
		read(setting)
	}
}

func (r *requestReader) readSetting(setting string) {
	switch setting {
	case "model":
		r.readModel()
	case "stream":
		r.stream = r.readFlag()
	case "background":
		r.background = r.readFlag()
	case "streamoptions":
		r.readStreamOptions()
	case "generationconfig":
		r.eachSetting(r.readBound)
	default:
		r.readBound(setting)
	}
}

func (r *requestReader) readBound(setting string) {
	switch setting {
	case "maxtokens", "maxcompletiontokens", "maxoutputtokens":
		n, _ := tokenCount(r.value())
		r.ceiling = max(r.ceiling, n)
	case "n", "candidatecount":
		n, _ := tokenCount(r.value())
		r.choices = max(r.choices, n)
	default:
		r.measure()
	}
}

func (r *requestReader) readModel() {
	if v := r.value(); v.Kind() == '"' {
		r.model = unquote(v)
	} else if v.Kind() != 'n' {
		r.fail(errors.New("its model is not a string"))
	}
}

// readFlag refuses the likes of "true" and 1, which only some servers take for true.
func (r *requestReader) readFlag() bool {
	kind := r.value().Kind()
	if kind != 't' && kind != 'f' && kind != 'n' {
		r.fail(errors.New("its " + unquote(r.name) + " is not true or false"))
	}
	return kind == 't'
}

func (r *requestReader) readStreamOptions() {
	r.optionsFrom = r.InputOffset()
	r.eachSetting(func(setting string) {
		if setting == "includeusage" {
			r.wantsUsage = r.readFlag()
			return
		}
		r.otherOptions = append(append(r.otherOptions, r.name...), ':')
		r.otherOptions = append(append(r.otherOptions, r.value()...), ',')
		if len(r.otherOptions) > freeBytes {
			r.fail(errors.New("its stream_options are too long"))
		}
	})
	r.optionsTo = r.InputOffset()
}

// measure adds a value to the estimate of the input. Names count too, for a tool's schema and a message's framing.
func (r *requestReader) measure() {
	for v := range r.leaves {
		size := int64(bytesPerToken) // a number may be a token's id
		if v.Kind() == '"' {
			size = textBytes(v)
		}
		if size > mediaTokens*bytesPerToken && isMedia(r.name, v) {
			size = mediaTokens * bytesPerToken
		}
		r.textBytes += size + int64(max(len(r.name)-len(`""`), 0))
		r.name = r.name[:0] // an array's name counts once
	}
}

// isMedia goes by the field, so that a prompt cannot pose as an image. Anthropic's plain documents are in data too.
func isMedia(name []byte, v jsontext.Value) bool {
	switch string(name) {
	case `"url"`, `"image_url"`, `"data"`, `"file_data"`, `"result"`, `"signature"`, `"thoughtSignature"`, `"encrypted_content"`:
		return bytes.IndexByte(v, ' ') < 0
	}
	return false
}

func unquote(v []byte) string {
	text, _ := jsontext.AppendUnquote(nil, v) // it mends invalid UTF-8, and the rest has been checked
	return string(text)
}

// askingForUsage gives the pieces of body with stream_options.include_usage set, and every other byte as it came.
func (r *request) askingForUsage(body []byte) [][]byte {
	options := `:{` + string(r.otherOptions) + `"include_usage":true}`
	if r.optionsTo == 0 {
		return [][]byte{body[:r.optionsFrom], []byte(`"stream_options"` + options + ","), body[r.optionsFrom:]}
	}
	return [][]byte{body[:r.optionsFrom], []byte(options), body[r.optionsTo:]}
}
