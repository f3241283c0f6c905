package domains

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/costs"
	"github.com/ringlimit/ringlimit/node/yamlfile"
)

const (
	maxFileBytes   = 16 << 20
	maxDomainBytes = 512
)

var (
	fileFields       = []string{"domain", "descriptors"}
	descriptorFields = []string{
		"key", "value", "rate_limit", "descriptors", "metadata",
		"shadow_mode", "quota_mode", "detailed_metric", "value_to_metric", "share_threshold",
	}
	limitFields = []string{"unit", "requests_per_unit", "unlimited", "name", "replaces"}
	allFields   = slices.Compact(slices.Sorted(slices.Values(slices.Concat(fileFields, descriptorFields, limitFields))))
)

// Load reads the YAML files in dir. Files of one domain are merged. What a file says in vain is logged.
func Load(dir string, log *slog.Logger) (Set, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	set := Set{}
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if !isConfig(path) {
			continue
		}
		text, err := yamlfile.ReadFile(path, maxFileBytes)
		if err != nil {
			return nil, err
		}
		if err := set.Add(text, log.With("file", path)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(set) == 0 {
		return nil, fmt.Errorf("%s has no .yaml file; name the folder that the files are in", dir)
	}
	return set, nil
}

// isConfig leaves out folders, a ConfigMap's hidden entries, and editors' copies.
func isConfig(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	if strings.HasPrefix(name, ".") || !slices.Contains([]string{".yaml", ".yml", ".json", ""}, filepath.Ext(name)) {
		return false
	}
	info, err := os.Stat(path)
	return err != nil || !info.IsDir()
}

// Add reads one file. After an error, s may hold a part of it.
func (s Set) Add(text []byte, log *slog.Logger) error {
	root, err := yamlfile.Parse(text)
	if err != nil {
		return err
	}
	r := &reader{log: log}
	fields := r.fields(root, "a file", fileFields)
	domain := r.text(fields, "domain")
	if domain == "" || len(domain) > maxDomainBytes {
		r.fail(root.Errorf("a file needs a domain, of up to %d bytes", maxDomainBytes))
		return r.err
	}
	if s[domain] == nil {
		s[domain] = &Node{}
	}
	r.descriptors(s[domain], fields["descriptors"])
	return r.err
}

// A reader keeps its first error.
type reader struct {
	log *slog.Logger
	err error
}

type fields = map[string]yamlfile.Node

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// fields takes any of the format's fields anywhere, since that service loads such a file and ignores the field.
func (r *reader) fields(n yamlfile.Node, what string, own []string) fields {
	given, err := n.Fields(what, allFields...)
	if err != nil {
		_, err = n.Fields(what, own...) // which names the right choices
		r.fail(err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(own, name) {
			r.log.Warn("a field has no effect where it stands", "line", given[name].Line(), "field", name, "in", what)
		}
	}
	return given
}

func (r *reader) text(given fields, name string) string {
	if given[name].Blank() {
		return ""
	}
	text, err := given[name].Text(name)
	r.fail(err)
	return text
}

func (r *reader) flag(given fields, name string) bool {
	if given[name].Blank() {
		return false
	}
	on, err := given[name].Bool(name)
	r.fail(err)
	return on
}

func (r *reader) descriptors(parent *Node, list yamlfile.Node) {
	r.fail(list.Each(func(item yamlfile.Node) error {
		r.descriptor(parent, item)
		return r.err
	}))
}

func (r *reader) descriptor(parent *Node, item yamlfile.Node) {
	given := r.fields(item, "a descriptor", descriptorFields)
	n := &Node{value: r.text(given, "value"), shared: r.flag(given, "share_threshold"), valueToMetric: r.flag(given, "value_to_metric")}
	key := r.text(given, "key")
	joined := key
	if n.value != "" {
		joined += "_" + n.value
	}
	switch {
	case key == "":
		r.fail(item.Errorf("a descriptor needs a key"))
	case parent.children[joined] != nil:
		r.fail(item.Errorf("the key %.64q with the value %.64q is in this list twice", key, n.value))
	case strings.Contains(joined, "*"):
		n.pattern = strings.Split(joined, "*")
		parent.wildcards = append(parent.wildcards, n)
	case n.shared:
		r.fail(item.Errorf("share_threshold needs a value with a * in it"))
	}
	if parent.children == nil {
		parent.children = map[string]*Node{}
	}
	parent.children[joined] = n
	if !given["rate_limit"].Blank() {
		n.rule = r.rule(given["rate_limit"])
		n.rule.Shadow, n.rule.QuotaMode = r.flag(given, "shadow_mode"), r.flag(given, "quota_mode")
		n.rule.detailedMetric, n.rule.Metadata = r.flag(given, "detailed_metric"), r.metadata(given["metadata"])
	}
	r.descriptors(n, given["descriptors"])
}

func (r *reader) rule(n yamlfile.Node) *Rule {
	given := r.fields(n, "a rate_limit", limitFields)
	rule := &Rule{Costs: new(costs.History), Name: r.text(given, "name")}
	r.fail(given["replaces"].Each(func(item yamlfile.Node) error {
		name := r.text(r.fields(item, "an item of replaces", []string{"name"}), "name")
		if name == "" || name == rule.Name {
			return item.Errorf("an item of replaces needs the name of another limit")
		}
		rule.Replaces = append(rule.Replaces, name)
		return nil
	}))
	unitText := r.text(given, "unit")
	unit := rls.RateLimitResponse_RateLimit_Unit(rls.RateLimitResponse_RateLimit_Unit_value[strings.ToUpper(unitText)])
	switch unlimited, known := r.flag(given, "unlimited"), unit != rls.RateLimitResponse_RateLimit_UNKNOWN; {
	case unlimited && known:
		r.fail(n.Errorf("an unlimited rate_limit takes no unit"))
	case unlimited:
	case !known:
		r.fail(n.Errorf("the unit %.20q is not second, minute, hour, day, week, month or year", unitText))
	default:
		rule.Limit = &rls.RateLimitResponse_RateLimit{Name: rule.Name, Unit: unit, RequestsPerUnit: r.count(n, given)}
	}
	return rule
}

func (r *reader) count(n yamlfile.Node, given fields) uint32 {
	text := r.text(given, "requests_per_unit")
	if text == "" {
		r.log.Warn("a rate_limit has no requests_per_unit, so it refuses every request", "line", n.Line())
		return 0
	}
	count, err := strconv.ParseUint(text, 0, 32)
	if err != nil {
		r.fail(given["requests_per_unit"].Errorf("requests_per_unit %.20q is not a whole number from 0 to 4294967295", text))
	}
	return uint32(count)
}

func (r *reader) metadata(n yamlfile.Node) *structpb.Struct {
	if n.Blank() {
		return nil
	}
	if !n.IsMapping() {
		r.fail(n.Errorf("metadata must be names with values"))
	}
	return r.value(n).GetStructValue()
}

func (r *reader) value(n yamlfile.Node) *structpb.Value {
	switch {
	case n.IsMapping():
		object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
		r.fail(n.EachPair("metadata", func(key, value yamlfile.Node) error {
			name, err := key.Text("a name in metadata")
			object.Fields[name] = r.value(value)
			return err
		}))
		return structpb.NewStructValue(object)
	case n.IsList():
		list := &structpb.ListValue{}
		r.fail(n.Each(func(item yamlfile.Node) error {
			list.Values = append(list.Values, r.value(item))
			return nil
		}))
		return structpb.NewListValue(list)
	}
	scalar, err := n.Scalar()
	value, valueErr := structpb.NewValue(scalar)
	if err := errors.Join(err, valueErr); err != nil {
		r.fail(n.Errorf("metadata holds only text, numbers, true and false; put this value in quotes"))
	}
	return value
}
