package envoy

import (
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func FuzzDecodeAgreesWithProtobuf(f *testing.F) {
	d := &common.RateLimitDescriptor{
		Entries:    []*common.RateLimitDescriptor_Entry{{Key: "a", Value: "é"}, {Key: "b"}},
		Limit:      &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 3, Unit: 2},
		HitsAddend: wrapperspb.UInt64(0), IsNegativeHits: true,
	}
	sample, err := proto.Marshal(&rls.RateLimitRequest{Domain: "edge", HitsAddend: 2, Descriptors: []*common.RateLimitDescriptor{d, {}}})
	if err != nil {
		f.Fatal(err)
	}
	for i := range sample {
		f.Add(sample[:i+1])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want rls.RateLimitRequest
		err := decode(data, &got)
		if proto.Unmarshal(data, &want) == nil && (err != nil || !proto.Equal(&got, &want)) {
			t.Errorf("got %v and %v, want %v", &got, err, &want)
		}
	})
}
