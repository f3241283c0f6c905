package section

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

var (
	format = Format{"test", 2}
	bodies = []string{"first", "", "the third and last"}
)

// sample returns a file, and where its header and each section end.
func sample() (file []byte, ends []int) {
	file = format.Header("a \"label\"\n")
	ends = []int{len(file)}
	for _, body := range bodies {
		file = Append(file, []byte(body))
		ends = append(ends, len(file))
	}
	return file, ends
}

func readAll(file []byte) (read []string, err error) {
	r, err := format.NewReader(bytes.NewReader(file))
	for err == nil {
		var body []byte
		if body, err = r.Next(); err == nil {
			read = append(read, string(body))
		}
	}
	return read, err
}

func TestHeaderComesBack(t *testing.T) {
	r, err := format.NewReader(bytes.NewReader(Format{"test", 1}.Header("a \"b\"\n")))
	if err != nil || r.Version != 1 || r.Label != "a \"b\"\n" {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestCutAtAnyByteKeepsWhatWasWhole(t *testing.T) {
	file, ends := sample()
	for cut := range len(file) + 1 {
		whole, atEnd := slices.BinarySearch(ends, cut)
		want := ErrTorn
		if atEnd {
			whole, want = whole+1, io.EOF
		}
		read, err := readAll(file[:cut])
		if !errors.Is(err, want) || !slices.Equal(read, bodies[:max(whole-1, 0)]) {
			t.Errorf("cut at %d: %q, %v", cut, read, err)
		}
		if _, err := readAll(slices.Concat(file[:cut], make([]byte, 100))); !errors.Is(err, ErrTorn) {
			t.Errorf("zeros from %d: %v", cut, err)
		}
	}
}

func TestDamageIsNotTakenForACrash(t *testing.T) {
	file, ends := sample()
	for at := ends[0]; at < ends[2]; at++ {
		file[at] ^= 0x40
		if _, err := readAll(file); !errors.Is(err, ErrDamaged) {
			t.Errorf("a wrong byte at %d: %v", at, err)
		}
		file[at] ^= 0x40
	}
}

func TestNewerFormatIsNamedWhateverFollowsItsNumber(t *testing.T) {
	for _, file := range []string{"ringlimit test 3 \"\"\n", "ringlimit test 3\n", "ringlimit test 3 {}"} {
		_, err := readAll([]byte(file))
		if _, newer := errors.AsType[*NewerError](err); !newer || !strings.Contains(err.Error(), "test format 3") {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	file, _ := sample()
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		read, _ := readAll(file)
		for _, body := range read {
			if !bytes.Contains(file, Append(nil, []byte(body))) {
				t.Errorf("read %q, which is not in the file", body)
			}
		}
	})
}
