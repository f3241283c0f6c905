package guides

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var (
	fenced = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	// A block whose first line is a comment with a file's name is that file.
	fileName = regexp.MustCompile(`^(?:#|//) (\S+\.\w+)\n`)
)

// A reader follows a page in a folder of their own, beside a node.
type reader struct {
	*testing.T
	dir      string
	node     *harness.Node
	ports    *strings.Replacer // the page's fixed ports become free ones
	commands int
}

func newReader(t *testing.T, n *harness.Node) *reader {
	free := func() string { return harness.Loopback(harness.PortFor(t)) }
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"choices":[{"message":{"content":"Hello"}}],"usage":{"prompt_tokens":10,"completion_tokens":200}}`)
	}))
	t.Cleanup(model.Close)
	ports := strings.NewReplacer("127.0.0.1:8081", free(), "127.0.0.1:8082", free(), "http://127.0.0.1:8000", model.URL,
		"http://127.0.0.1:9379", n.URL(""))
	return &reader{T: t, dir: t.TempDir(), node: n, ports: ports}
}

func (r *reader) follow(page string) {
	text, err := os.ReadFile(page)
	harness.Check(r.T, err)
	for _, block := range fenced.FindAllStringSubmatch(string(text), -1) {
		language, body := block[1], block[2]
		if name := fileName.FindStringSubmatch(body); name != nil {
			r.save(name[1], body)
		} else if language == "console" {
			r.paste(body)
		}
	}
}

func (r *reader) save(name, text string) {
	path := filepath.Join(r.dir, name)
	harness.Check(r.T, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(r.T, os.WriteFile(path, []byte(text), 0o644))
}

// paste runs each line that starts with "$ ", and wants the lines after it as its output. "…" stands for any text.
func (r *reader) paste(session string) {
	for _, step := range strings.Split("\n"+session, "\n$ ")[1:] {
		line, want, _ := strings.Cut(step, "\n")
		if background, ok := strings.CutSuffix(r.ports.Replace(line), " &"); ok {
			r.startGateway(strings.Fields(background))
			continue
		}
		got := r.run(line)
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".*")
		if !regexp.MustCompile("(?s)^" + pattern + "$").MatchString(got) {
			r.Fatalf("$ %s\n%s\nbut the page says:\n%s", line, got, want)
		}
	}
}

func (r *reader) run(line string) string {
	r.commands++
	host, port, _ := strings.Cut(r.node.Addr(), ":")
	shell := fmt.Sprintf(`set -eo pipefail
		redis-cli() { %q -e -h %s -p %s "$@"; }
		ringlimit() { RINGLIMIT_ADDR=%s %q "$@"; }
		%s`, harness.Need(r, "redis-cli"), host, port, r.node.Addr(), harness.BinaryFor(r, "ringlimit"), r.ports.Replace(line))
	r.prepareFor(strings.Fields(line)[0])
	cmd := exec.CommandContext(r.Context(), harness.Need(r, "bash"), "-c", shell)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "RINGLIMIT_URL=redis://"+r.node.Addr())
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("$ %s\n%s%v", line, out, err)
	}
	return strings.TrimSpace(string(out))
}

// prepareFor provides the libraries that the pages import.
func (r *reader) prepareFor(program string) {
	switch program {
	case "curl":
		harness.Need(r, program)
	case "python3":
		if exec.Command(harness.Need(r, program), "-c", "import redis").Run() != nil {
			harness.Missing(r, "redis-py")
		}
	case "node":
		harness.Need(r, program)
		modules, _ := filepath.Abs("../clients/testdata/node_modules")
		if _, err := os.Stat(modules); err != nil {
			harness.Missing(r, "npm ci in bench/e2e/clients/testdata")
		}
		_ = os.Symlink(modules, filepath.Join(r.dir, "node_modules")) // an earlier command may have made it
	}
}

func (r *reader) startGateway(words []string) {
	args := append([]string{"env", "-C", r.dir, harness.BinaryFor(r, words[0])}, words[1:]...)
	harness.ProcessFor(r.T, harness.Command{Args: append(args, "--redis", r.node.Addr())})
}

func TestEveryGuideDoesWhatItSays(t *testing.T) {
	pages, err := filepath.Glob("../../../docs/guides/*.md")
	harness.Check(t, err)
	for _, page := range append(pages, "../../../README.md", "../../../docs/migration.md") {
		t.Run(filepath.Base(page), func(t *testing.T) {
			r := newReader(t, harness.NodeFor(t, harness.Options{Args: []string{"--http-api"}}))
			if r.follow(page); r.commands == 0 {
				t.Error("the page has no command to run")
			}
		})
	}
}
