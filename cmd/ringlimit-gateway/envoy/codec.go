package envoy

import (
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A codec is gRPC's own, but takes any bytes in a request's strings. Envoy copies them from a client's headers, and
// protobuf refuses a message with a string that is not UTF-8.
type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(*rls.RateLimitRequest)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return decode(buffer.ReadOnlyData(), request)
}

// decode reads the fields that are strings or lead to strings, and leaves the others to protobuf.
func decode(data []byte, message proto.Message) error {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := data[:size]
		data = data[size:]
		var err error
		if text, inner := placeOf(message, number, kind); text != nil {
			*text = string(contentOf(field))
		} else if inner != nil {
			err = decode(contentOf(field), inner)
		} else {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(field, message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// contentOf takes a whole, well-formed field of bytes.
func contentOf(field []byte) []byte {
	_, _, tagSize := protowire.ConsumeTag(field)
	content, _ := protowire.ConsumeBytes(field[tagSize:])
	return content
}

// placeOf returns the string that a field sets, or adds the message that it fills.
func placeOf(message proto.Message, number protowire.Number, kind protowire.Type) (text *string, inner proto.Message) {
	if kind != protowire.BytesType {
		return nil, nil
	}
	switch m := message.(type) {
	case *rls.RateLimitRequest:
		switch number {
		case 1:
			return &m.Domain, nil
		case 2:
			return nil, addTo(&m.Descriptors)
		}
	case *common.RateLimitDescriptor:
		if number == 1 {
			return nil, addTo(&m.Entries)
		}
	case *common.RateLimitDescriptor_Entry:
		switch number {
		case 1:
			return &m.Key, nil
		case 2:
			return &m.Value, nil
		}
	}
	return nil, nil
}

func addTo[T any](list *[]*T) *T {
	item := new(T)
	*list = append(*list, item)
	return item
}
