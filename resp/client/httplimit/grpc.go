package httplimit

import (
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const grpcType = "application/grpc"

// IsGRPC reports whether r is a gRPC or gRPC-Web call.
func IsGRPC(r *http.Request) bool { return strings.HasPrefix(r.Header.Get("Content-Type"), grpcType) }

// grpcCodes has gRPC's code for each status of a Problem.
var grpcCodes = map[int]int{
	http.StatusBadRequest:         3,  // INVALID_ARGUMENT
	http.StatusNotFound:           12, // UNIMPLEMENTED
	http.StatusRequestTimeout:     4,  // DEADLINE_EXCEEDED
	http.StatusTooManyRequests:    8,  // RESOURCE_EXHAUSTED
	http.StatusBadGateway:         14, // UNAVAILABLE
	http.StatusServiceUnavailable: 14,
	http.StatusGatewayTimeout:     4,
}

// httpStatuses has the status for each of gRPC's codes, as google.rpc.Code gives them.
var httpStatuses = [...]int{
	0: 200, 1: 499, 2: 500, 3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429,
	9: 400, 10: 409, 11: 400, 12: 501, 13: 500, 14: 503, 15: 500, 16: 401,
}

// SetGRPCStatus sets the headers of a response to the gRPC call r that ends with them.
func (p Problem) SetGRPCStatus(h http.Header, r *http.Request) {
	code, known := grpcCodes[p.Status]
	if !known {
		code = 2 // UNKNOWN
	}
	h.Set("Content-Type", r.Header.Get("Content-Type"))
	h.Set("Grpc-Status", strconv.Itoa(code))
	h.Set("Grpc-Message", url.PathEscape(p.Detail))
	if h.Get(shouldRetryHeader) != "" {
		h.Set("Grpc-Retry-Pushback-Ms", "-1") // which says not to
	} else if wait := h.Get(retryMsHeader); wait != "" {
		h.Set("Grpc-Retry-Pushback-Ms", wait)
	}
}

const (
	frameHeadBytes  = 5 // flags:1 length:4
	trailerFlag     = 0x80
	maxTrailerBytes = 16 << 10
)

// A grpcResponse finds a call's status. That is in a header or a trailer, or for gRPC-Web in the body's last frame.
type grpcResponse struct {
	isWeb, isText bool
	encoded       []byte // base64 that is short of a whole group
	head          []byte // of the frame being read
	left          int64  // bytes of that frame to come
	trailer       []byte
}

// newGRPCResponse returns nil for a response of another kind.
func newGRPCResponse(h http.Header) *grpcResponse {
	kind, ok := strings.CutPrefix(h.Get("Content-Type"), grpcType)
	if !ok {
		return nil
	}
	return &grpcResponse{isWeb: strings.HasPrefix(kind, "-web"), isText: strings.HasPrefix(kind, "-web-text")}
}

// scan takes the next piece of the body.
func (g *grpcResponse) scan(p []byte) {
	if !g.isText {
		g.scanFrames(p)
		return
	}
	var decoded [3]byte
	for _, c := range p { // a group at a time, since each message may have its own padding
		if g.encoded = append(g.encoded, c); len(g.encoded) == 4 {
			n, _ := base64.StdEncoding.Decode(decoded[:], g.encoded)
			g.scanFrames(decoded[:n])
			g.encoded = g.encoded[:0]
		}
	}
}

func (g *grpcResponse) scanFrames(p []byte) {
	for g.isWeb && len(p) > 0 {
		if len(g.head) < frameHeadBytes {
			g.head, p = append(g.head, p[0]), p[1:]
			if len(g.head) < frameHeadBytes {
				continue
			}
			g.left = int64(binary.BigEndian.Uint32(g.head[1:]))
		}
		n := int(min(g.left, int64(len(p))))
		if g.head[0]&trailerFlag != 0 {
			g.trailer = append(g.trailer, p[:min(n, maxTrailerBytes-len(g.trailer))]...)
		}
		g.left, p = g.left-int64(n), p[n:]
		if g.left == 0 {
			g.head = g.head[:0]
		}
	}
}

// status is the HTTP equivalent of the call's status, if that has come.
func (g *grpcResponse) status(h http.Header) (status int, ok bool) {
	for name, values := range h {
		if isField(name, "Grpc-Status") && len(values) > 0 {
			return httpStatusOf(values[0]), true
		}
	}
	for line := range strings.Lines(string(g.trailer)) {
		whole := strings.HasSuffix(line, "\n") || g.left == 0 && len(g.trailer) < maxTrailerBytes
		if name, value, _ := strings.Cut(line, ":"); isField(name, "Grpc-Status") && whole {
			return httpStatusOf(value), true
		}
	}
	return 0, false
}

func httpStatusOf(text string) int {
	code, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || code < 0 || code >= len(httpStatuses) {
		return http.StatusInternalServerError // as for UNKNOWN
	}
	return httpStatuses[code]
}
