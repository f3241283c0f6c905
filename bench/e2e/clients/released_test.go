package clients

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

var samplesBy = flag.String("write-samples", "", "record the samples of the test that is run anew, with this `program` of their release")

// sampleWrites made the folders in testdata/released.
var sampleWrites = []string{
	"RATELIMIT.RULE SET SERVICE trial LIMIT 100 1h",
	"RATELIMIT.RULE SET SERVICE trial LIMIT 2 1h SHADOW",
	"RATELIMIT.RULE SET GROUP pro LIMIT 7 1m LIMIT 70 1d",
	"RATELIMIT.RULE SET USER staff UNLIMITED",
	"RATELIMIT.RULE SET USER deleted LIMIT 1 1s",
	"RATELIMIT.RULE DEL USER deleted",
	"RATELIMIT.RULE SET USER mallory LIMIT 0 1s FOR 2h",
	"RATELIMIT.GROUP ADD pro member#",
	"RATELIMIT user# several LIMIT 10 1h LIMIT 20 1d LIMIT 300 31d COST 3",
	"RATELIMIT user# several LIMIT 20 1d LIMIT 300 31d COST 2",
	"RATELIMIT user# several LIMIT 300 31d",
	"RATELIMIT user# spent LIMIT 1 1h",
	"RATELIMIT user# spent LIMIT 1 1h",
	"RATELIMIT user# large LIMIT 4000000000 31d COST 3000000000",
	"RATELIMIT user# trial",
	"RATELIMIT user# trial",
	"SET text# value-of-#",
	"SET lookalike# bucket:1234567",
	"SET timed# x EX 7200",
	"INCRBY counter# 41",
	"CL.THROTTLE bucket# 9 1 3600 4",
}

// sampleReads gives each call, and how its reply starts.
var sampleReads = [][2]string{
	{"RATELIMIT.PEEK user# several LIMIT 10 1h", "[1 10 7 "},
	{"RATELIMIT.PEEK user# several LIMIT 20 1d", "[1 20 15 "},
	{"RATELIMIT.PEEK user# several LIMIT 300 31d", "[1 300 294 "},
	{"RATELIMIT user# spent LIMIT 1 1h", "[0 1 0 3"},
	{"RATELIMIT.PEEK user# large LIMIT 4000000000 31d", "[1 4000000000 1000000000 "},
	{"RATELIMIT user# trial", "[1 100 97 "},
	{"GET text#", "value-of-#"},
	{"TTL text#", "-1"},
	{"GET lookalike#", "bucket:1234567"},
	{"TTL timed#", "7"},
	{"INCR counter#", "42"},
	{"CL.THROTTLE bucket# 9 1 3600 1", "[0 10 5 "},
	{"RATELIMIT.PEEK member# any", "[1 7 7 "},
	{"RATELIMIT.PEEK staff any", "[1 -1 "},
	{"RATELIMIT.PEEK deleted any", "[1 100 100 "},
	{"RATELIMIT mallory any", "[0 0 0 "},
}

// sampleCluster prepares a node for each name.
func sampleCluster(t *testing.T, names []string) *harness.Cluster {
	c := harness.ClusterFor(t, 0, harness.Options{})
	for _, name := range names {
		n, err := c.Add()
		harness.Check(t, err)
		n.Name = name
	}
	return c
}

// firstSamples has a folder for each node of the first release.
const firstSamples = "testdata/released"

func TestFirstReleasesFoldersOpenWhole(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"alone"}, {"a", "b", "c"}} {
		if *samplesBy != "" {
			writeSamples(t, sampleCluster(t, names))
		}
		c := sampleCluster(t, names)
		for _, n := range c.Nodes {
			n.Join = nil // they find each other by their saved members
			copySample(t, c, n)
			harness.Check(t, n.Launch())
		}
		harness.Check(t, c.WaitSettled())
		for _, n := range c.Nodes { // so what is checked has also been through today's formats
			harness.Check(t, n.Restart())
		}
		harness.Check(t, c.WaitSettled())
		wantSampleContent(t, c)
	}
}

func wantSampleContent(t *testing.T, c *harness.Cluster) {
	for i, read := range sampleReads {
		wantReplies(t, c.Nodes[i%len(c.Nodes)], read)
	}
	shadowDenied := 0
	for _, n := range c.Nodes {
		info, err := n.Info("rules")
		harness.Check(t, err)
		if info["rules_count"] != "4" || info["rules_members"] != strconv.Itoa(sampleUsers) || info["rules_overrides"] != "1" {
			t.Errorf("%s has %v", n.Name, info)
		}
		if strings.Contains(n.Logs(), "damaged") {
			t.Errorf("%s found damage", n.Name)
		}
		count, _ := strconv.Atoi(info["shadow_denied"])
		shadowDenied += count
	}
	if shadowDenied != sampleUsers {
		t.Errorf("the shadow rule would have denied %d third hits, want %d", shadowDenied, sampleUsers)
	}
}

func writeSamples(t *testing.T, c *harness.Cluster) {
	for _, n := range c.Nodes {
		n.Program = *samplesBy
		harness.Check(t, n.Start())
	}
	harness.Check(t, c.WaitSettled())
	callAll(t, c.Nodes[0], sampleWrites...)
	for _, n := range c.Nodes {
		harness.Check(t, n.Signal(syscall.SIGTERM))
	}
	for _, n := range c.Nodes {
		harness.Check(t, n.Wait())
		saveSample(t, n, firstSamples)
	}
}

func saveSample(t *testing.T, n *harness.Node, samples string) {
	dir := filepath.Join(samples, n.Name)
	harness.Check(t, os.RemoveAll(filepath.Join(n.Dir, "lock")))
	harness.Check(t, os.RemoveAll(dir))
	harness.Check(t, os.CopyFS(dir, os.DirFS(n.Dir)))
}

// editFiles changes each file of a folder whose name matches.
func editFiles(t *testing.T, dir, pattern string, change func([]byte) []byte) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	harness.Check(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		harness.Check(t, err)
		harness.Check(t, os.WriteFile(path, change(content), 0o600))
	}
}

// editSections changes the body of each section of a file, which keeps its first line.
func editSections(t *testing.T, name string, file []byte, change func(body []byte) []byte) []byte {
	r, err := section.Format{Name: name, Version: math.MaxInt}.NewReader(bytes.NewReader(file))
	harness.Check(t, err)
	for out := (section.Format{Name: name, Version: r.Version}).Header(r.Label); ; {
		body, err := r.Next()
		if errors.Is(err, io.EOF) {
			return out
		}
		harness.Check(t, err)
		out = section.Append(out, change(body))
	}
}

// copySample gives a node its sample as if that had just been written, by nodes at this cluster's addresses.
func copySample(t *testing.T, c *harness.Cluster, n *harness.Node) {
	const oneLimitBytes = 8
	harness.Check(t, os.CopyFS(n.Dir, os.DirFS(filepath.Join(firstSamples, n.Name))))
	editFiles(t, n.Dir, "snapshot", redateSnapshot)
	redateOverride(t, n, oneLimitBytes)
	readdressMembers(t, c, n)
}

func readdressMembers(t *testing.T, c *harness.Cluster, n *harness.Node) {
	editFiles(t, n.Dir, "members.json", func(file []byte) []byte {
		var saved struct {
			Members map[string]struct{ Addr string }
		}
		harness.Check(t, json.Unmarshal(file, &saved))
		var oldAndNew []string
		for _, peer := range c.Nodes {
			if member, ok := saved.Members[peer.Name]; ok {
				oldAndNew = append(oldAndNew, member.Addr, peer.Addr())
			}
		}
		return []byte(strings.NewReplacer(oldAndNew...).Replace(string(file)))
	})
}

// redateSnapshot sets the wall clock's reading, the last field of the first section of format 1, to now.
func redateSnapshot(file []byte) []byte {
	const prefixAt, bodyAt = len("ringlimit snapshot\n"), len("ringlimit snapshot\n") + 8
	body := file[bodyAt:][:binary.LittleEndian.Uint32(file[prefixAt:])]
	now := wire.Append(nil, uint64(time.Now().UnixMilli())) // six bytes until the year 2109
	copy(body[len(body)-len(now):], now)
	binary.LittleEndian.PutUint32(file[prefixAt+4:], crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
	return file
}

// redateOverride has mallory's override end in two hours. The end follows the name, its limit and a stamp.
func redateOverride(t *testing.T, n *harness.Node, limitBytes int) {
	const stampBytes = 12
	end := uint64(time.Now().Add(2 * time.Hour).UnixMilli())
	editFiles(t, n.Dir, "rules.journal", func(file []byte) []byte {
		return editSections(t, "rules", file, func(body []byte) []byte {
			if _, after, found := bytes.Cut(body, []byte("mallory")); found {
				binary.LittleEndian.PutUint64(after[limitBytes+stampBytes:], end)
			}
			return body
		})
	})
}
