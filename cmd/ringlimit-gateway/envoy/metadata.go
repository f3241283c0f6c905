package envoy

import (
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

type fields = map[string]*structpb.Value

func object(f fields) *structpb.Value { return structpb.NewStructValue(&structpb.Struct{Fields: f}) }

func list(values []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}

// metadata repeats the request, with the metadata of the rules that passed.
func metadata(request *rls.RateLimitRequest, matches []matched, statuses []*rls.RateLimitResponse_DescriptorStatus) *structpb.Struct {
	var descriptors []*structpb.Value
	passed := fields{}
	for i, d := range request.GetDescriptors() {
		descriptors = append(descriptors, describe(d))
		if matches[i].question != nil && statuses[i].GetCode() == rls.RateLimitResponse_OK {
			merge(passed, matches[i].Rule.Metadata)
		}
	}
	all := fields{"domain": structpb.NewStringValue(request.GetDomain()), "descriptors": list(descriptors)}
	if hits := request.GetHitsAddend(); hits != 0 {
		all["hitsAddend"] = structpb.NewNumberValue(float64(hits))
	}
	if len(passed) > 0 {
		all["metadata"] = object(passed)
	}
	return &structpb.Struct{Fields: all}
}

func describe(d *common.RateLimitDescriptor) *structpb.Value {
	var entries []*structpb.Value
	for _, e := range d.GetEntries() {
		entries = append(entries, structpb.NewStringValue(strings.ToValidUTF8(e.GetKey()+"="+e.GetValue(), "\uFFFD")))
	}
	described := fields{"entries": list(entries)}
	if own := d.GetLimit(); own != nil {
		described["limit"] = structpb.NewStringValue(own.String())
	}
	if hits := d.GetHitsAddend(); hits != nil {
		described["hitsAddend"] = structpb.NewNumberValue(float64(hits.GetValue()))
	}
	return object(described)
}

// merge joins objects at every depth. Of other values, the first stays.
func merge(into fields, from *structpb.Struct) {
	for name, value := range from.GetFields() {
		if into[name] == nil {
			into[name] = proto.CloneOf(value)
		} else if inner := into[name].GetStructValue(); inner != nil {
			if inner.Fields == nil {
				inner.Fields = fields{}
			}
			merge(inner.Fields, value.GetStructValue())
		}
	}
}
