package yamlfile

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// show writes out a whole tree with its lines.
func show(n Node, out *strings.Builder) error {
	fmt.Fprintf(out, "(%d ", n.Line())
	defer out.WriteString(")")
	switch {
	case n.IsList():
		return n.Each(func(item Node) error { return show(item, out) })
	case n.IsMapping():
		return n.EachPair("", func(key, value Node) error {
			if err := show(key, out); err != nil {
				return err
			}
			return show(value, out)
		})
	}
	fmt.Fprintf(out, "%q", n.raw.Value)
	return nil
}

func read(text string, pieceBytes int) (string, error) {
	var out strings.Builder
	root, err := parse([]byte(text), pieceBytes)
	if err == nil {
		err = show(root, &out)
	}
	return out.String(), err
}

func checkPieces(t *testing.T, text string) {
	t.Helper()
	whole, err := read(text, len(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	for _, size := range []int{1, 9, 40} {
		if got, err := read(text, size); err != nil || got != whole {
			t.Fatalf("in pieces of %d: %v\n%s\nwant\n%s\nfor\n%s", size, err, got, whole, text)
		}
	}
}

var spellings = []string{
	"# top\n---\nrules: # all\n- a: 1\n  b: [x, y,\n    z]\n\n# note\n- - p\n  - q\n-\n  c: it's\ngroups:\n  ? long\n  :\n    - u\n    - v\n  g: []\n...\n",
	"- {user: a, limits: &l [1/s, 2/m]}\n- {user: b, limits: *l}\n- &r {user: c, limits: &l 3/s}\n- *r\n- *l\n- [*r, *l]\n- last\n",
	"a: \"x\n  - y \\\" ]\"\nb: 'it''s\n  [' # ]\nc: |\n  - \"\n\n  - [\nd:\n  - >-\n    '\n  - !!binary /w==\n  - e#f\ng: h\n",
	`{"rules":[{"user":"a,b","limits":["1/s"]},{"user":"]"},[],{}],"groups":{"g":["x","y"],"h":[ # ,` + "\n" + `"z", a:b, k: v, ]}}`,
}

func TestPiecesReadLikeTheWhole(t *testing.T) {
	for _, text := range spellings {
		checkPieces(t, text)
		checkPieces(t, strings.ReplaceAll(text, "\n", "\r\n"))
	}
	rng := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		tree := []any{randomTree(rng, 3), randomTree(rng, 3)}
		block, _ := yaml.Marshal(tree)
		compact, _ := json.Marshal(tree)
		indented, _ := json.MarshalIndent(tree, "", "\t")
		for _, text := range [][]byte{block, compact, indented} {
			checkPieces(t, string(text))
		}
	}
}

func randomTree(rng *rand.Rand, depth int) any {
	words := strings.Split(`a|b c|it's|"|[|]|{|,|#|- x|k: v|&a|*a|\|two`+"\n- lines\n", "|")
	list, mapping := []any{}, map[string]any{}
	for range rng.IntN(5) * min(depth, 1) {
		list = append(list, randomTree(rng, depth-1))
		mapping[words[rng.IntN(len(words)-1)]] = list[len(list)-1]
	}
	return []any{words[rng.IntN(len(words))], list, mapping}[rng.IntN(3)]
}

func FuzzPiecesNeverChangeTheMeaning(f *testing.F) {
	for _, text := range spellings {
		f.Add(text, uint8(5))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		withoutLines := strings.NewReplacer("0", "", "1", "", "2", "", "3", "", "4", "", "5", "", "6", "", "7", "", "8", "", "9", "")
		got, err := read(text, int(size)+1)
		whole, wholeErr := read(text, len(text))
		if err == nil && wholeErr == nil && withoutLines.Replace(got) != withoutLines.Replace(whole) {
			t.Fatalf("in pieces %s, but whole %s", got, whole)
		}
	})
}

func TestLongFilesLeaveAShortOutline(t *testing.T) {
	for name, text := range map[string]string{
		"block":       "rules:\n" + strings.Repeat("- user: a\n  limits:\n  - 1/s\n", 50_000),
		"brackets":    "rules: [" + strings.Repeat("{user: a, limits: [1/s]}, ", 50_000) + "]",
		"JSON":        `{"rules":[` + strings.Repeat(`{"user":"a","limits":["1/s"]},`, 50_000) + `{}]}`,
		"aliases":     "rules:\n- limits: &l [1/s]\n" + strings.Repeat("- limits: *l\n", 50_000),
		"many groups": "groups:\n" + strings.Repeat("  g: [a, b]\n", 50_000),
		"long groups": "groups:\n" + strings.Repeat("  g: ["+strings.Repeat("member, ", 7000)+"]\n", 30),
	} {
		root, err := Parse([]byte(text))
		if err != nil {
			t.Fatal(name, err)
		}
		if outline := root.doc.outline(); len(outline)-countLines(outline) > 4000 {
			t.Errorf("%s: the outline has %d bytes", name, len(outline))
		}
	}
}

func TestRefusals(t *testing.T) {
	long := strings.Repeat("- a\n", 30_000)
	laughs := "- &a [x,x,x,x,x,x,x,x]\n" + strings.Repeat("- &b [*a,*a,*a,*a]\n- &a [*b,*b,*b,*b]\n", 8)
	for text, want := range map[string]string{
		"# nothing":                       "nothing in it",
		"a: 1\nb: [\n":                    "line 3: not valid YAML",
		long + "- a: b: c\n" + long:       "line 30001: not valid YAML",
		long + "- *nowhere\n" + long:      "nowhere",
		long + "---\n" + long:             "line 30002: a second YAML document",
		strings.Repeat("[", 1<<10):        "depth",
		strings.Repeat("[", 1<<20):        "cannot be read an entry at a time",
		strings.Repeat("- &a b\n", 1<<17): "cannot be read an entry at a time",
		"&a [*a]":                         "repeat or nest",
		laughs:                            "repeat or nest",
	} {
		if _, err := read(text, pieceBytes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v; want %q", text, err, want)
		}
	}
	path := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(path, make([]byte, 1<<20+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path, 1<<20); err == nil || !strings.Contains(err.Error(), "larger than 1 MB") {
		t.Errorf("a large file gave %v", err)
	}
}

func TestMergeKeyFillsWhatIsLeftOut(t *testing.T) {
	root, err := Parse([]byte("{<<: [{a: 1, b: 2}, {b: 3, C: 4}], A: 007}"))
	if err != nil {
		t.Fatal(err)
	}
	fields, err := root.Fields("it", "a", "b", "c", "d")
	var got []string
	for _, name := range []string{"a", "b", "c", "d"} {
		text, _ := fields[name].Text(name)
		got = append(got, text)
	}
	if err != nil || strings.Join(got, ",") != "007,2,4," {
		t.Errorf("got %q, %v", got, err)
	}
}
