package intake

const (
	http2Preface     = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderBytes = 9 // length:3 type:1 flags:1 stream:4
	typeHeaders      = 0x1
	typeContinuation = 0x9
	flagEndHeaders   = 0x4
)

// A frameScanner follows the bytes that a client sends, to tell how much of an HTTP/2 header block is unfinished.
// Bodies of other requests come on the same connection, and net/http shows nothing of a block until it is whole.
//
// The libraries' own limits do not hold the port's bound. net/http applies ReadHeaderTimeout only to HTTP/1, and
// MaxHeaderBytes to each connection by itself. So every connection could keep a block of maxHeaderBlockBytes unfinished,
// which is 24 times the bytesPerConnection that the port allows. gRPC needs no scanner, as its messages are short.
type frameScanner struct {
	prefaced int  // bytes of the preface seen
	other    bool // it is another protocol
	header   [frameHeaderBytes]byte
	filled   int // bytes of header
	left     int // bytes of its frame to come

	blocks     int // that have ended
	blockBytes int64
}

func (f *frameScanner) isHTTP2() bool { return f.prefaced == len(http2Preface) }

func (f *frameScanner) scan(data []byte) {
	for len(data) > 0 && !f.other {
		n := 1
		switch {
		case !f.isHTTP2():
			if f.other = data[0] != http2Preface[f.prefaced]; !f.other {
				f.prefaced++
			}
		case f.filled < frameHeaderBytes:
			n = copy(f.header[f.filled:], data)
			f.filled += n
			f.left = int(f.header[0])<<16 | int(f.header[1])<<8 | int(f.header[2])
			f.took(frameHeaderBytes)
		default:
			n = min(f.left, len(data))
			f.left -= n
			f.took(n)
		}
		data = data[n:]
	}
}

// took counts a piece of a frame, once its header is whole.
func (f *frameScanner) took(bytes int) {
	if f.filled < frameHeaderBytes {
		return
	}
	kind, flags := f.header[3], f.header[4]
	if kind == typeHeaders || kind == typeContinuation {
		f.blockBytes += int64(bytes)
		if f.left == 0 && flags&flagEndHeaders != 0 {
			f.blocks, f.blockBytes = f.blocks+1, 0
		}
	}
	if f.left == 0 {
		f.filled = 0
	}
}
