// Package textfile cuts CSV and JSON, as people save them, into rows of named values.
// It finds the encoding, the delimiter and the header. What a value means is for package cell.
package textfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// Reader reads rows. The values of a row are valid until the next call of Next.
type Reader struct {
	Line    int64    // where the row starts, from 1
	Names   []string // for CSV, the header: known before the first row, and with "" where it has a gap
	Values  []cell.Value
	Renamed bool // Names is not what it was in the previous row

	in   *window
	next func() error
}

// Next reads a row. It returns io.EOF after the last, and an *Error for a fault in the text.
// It asks its source for more only when it has no whole row left.
func (r *Reader) Next() error { return r.next() }

// GuessedEncoding reports whether text that was not UTF-8 has been read as Windows-1252.
func (r *Reader) GuessedEncoding() bool { return r.in.charset.guessed }

// Error is a fault at a line.
type Error struct {
	Line int64
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns the fault.
func (e *Error) Unwrap() error { return e.Err }

// errMore means that the window ends before the row does.
var errMore = errors.New("more input is needed")

// window holds the unread text. A row is parsed in place, and parsed again if it turns out to be incomplete.
type window struct {
	src     io.Reader
	store   []byte
	text    []byte // the unread part of store
	line    int64  // of text[0]
	eof     bool
	retries int // of the current row
	charset charset
}

func newWindow(src io.Reader) *window {
	return &window{src: src, store: make([]byte, 256<<10), line: 1}
}

func (w *window) advance(n int) {
	w.line += lineBreaks(w.text[:n])
	w.text, w.retries = w.text[n:], 0
}

func lineBreaks(s []byte) int64 {
	n := bytes.Count(s, []byte("\n"))
	if returns := bytes.Count(s, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(s, []byte("\r\n"))
	}
	return int64(n)
}

func (w *window) fault(at int, err error) error { return &Error{w.line + lineBreaks(w.text[:at]), err} }

// more reads at least one byte, or sets eof. So as not to keep a pipe's rows waiting it stops where a row
// may end; but a row that keeps failing doubles the window, or parsing it would take quadratic time.
func (w *window) more() error {
	had := len(w.text)
	if had > limits.LineBytes {
		return w.fault(0, fmt.Errorf("the row is longer than the limit of %d MiB; is a quote or bracket left open?", limits.LineBytes>>20))
	}
	if 2*had > len(w.store) && len(w.store) <= limits.LineBytes {
		size := 4 * had
		if size > limits.LineBytes/4 { // the last step, so that few large windows are left as garbage
			size = limits.LineBytes + 1
		}
		w.store = make([]byte, size)
	}
	n := copy(w.store, w.text)
	w.retries++
	for eager := w.retries < 8 || had < 64<<10; n < len(w.store); {
		read, err := w.src.Read(w.store[n:])
		n += read
		w.text, w.eof = w.store[:n], errors.Is(err, io.EOF)
		switch {
		case w.eof:
			return nil
		case err != nil:
			return err
		case read > 0 && (n >= 2*had || eager && bytes.ContainsAny(w.store[n-read:n], "\n\r")):
			return nil
		}
	}
	return nil
}

// Text is a stream that is UTF-8, or else in an encoding that extends ASCII and that nothing has declared.
type Text struct {
	*bufio.Reader
	charset charset
}

// Decode reads src in the encoding of its byte-order mark, or else in enc, which may be nil.
//
// The decoding is all x/text's. This package only chooses among the encodings that
// docs/cli.md promises to read without a flag. Any other needs --encoding.
func Decode(src *bufio.Reader, enc encoding.Encoding) (*Text, error) {
	peeked, err := src.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch head := string(peeked); {
	case strings.HasPrefix(head, "\ufeff"):
		enc = unicode.UTF8
		_, _ = src.Discard(len("\ufeff")) // it is buffered
	case head == "\xff\xfe\x00\x00" || head == "\x00\x00\xfe\xff":
		enc = utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case strings.HasPrefix(head, "\xff\xfe") || strings.HasPrefix(head, "\xfe\xff"):
		enc = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case enc == nil && strings.Count(head, "\x00") == 2 && len(head) == 4 && (head[0] == 0) == (head[2] == 0):
		// UTF-16 without a mark: every other byte of its first characters is zero.
		enc = unicode.UTF16(unicode.Endianness(head[0] != 0), unicode.IgnoreBOM)
	}
	if enc == nil || enc == unicode.UTF8 {
		return &Text{src, charset{isUTF8: enc != nil}}, nil
	}
	return &Text{bufio.NewReader(enc.NewDecoder().Reader(src)), charset{isUTF8: true, decoded: true}}, nil
}

// charset decides, row by row, whether undeclared text is UTF-8 or Windows-1252. A file
// that proves to be some of each is refused.
type charset struct {
	isUTF8  bool // declared, or proved by a character of several bytes
	decoded bool // by a decoder that puts U+FFFD for what it cannot read
	guessed bool // a row has been read as Windows-1252
}

var errEncoding = errors.New("the text is not UTF-8 throughout, and does not look like Windows-1252 (name its encoding with --encoding)")

// recode returns nil if the row is good as it is, and else the row in UTF-8.
func (c *charset) recode(row []byte) ([]byte, error) {
	switch {
	case isASCII(row):
		return nil, nil
	case c.decoded && bytes.Contains(row, []byte("\ufffd")):
		return nil, errors.New("the text has a character that its encoding does not (see --encoding)")
	case utf8.Valid(row):
		c.isUTF8 = true
		if c.guessed {
			return nil, errEncoding
		}
		return nil, nil
	case c.isUTF8 || !western(row):
		return nil, errEncoding
	}
	c.guessed = true
	return charmap.Windows1252.NewDecoder().Bytes(row)
}

// isASCII goes by words, since it sees every byte of a file.
func isASCII(s []byte) bool {
	var all uint64
	for ; len(s) >= 8; s = s[8:] {
		all |= binary.LittleEndian.Uint64(s)
	}
	for _, b := range s {
		all |= uint64(b)
	}
	return all&0x8080808080808080 == 0
}

// western reports whether accents are as sparse as in the languages of Windows-1252. In Cyrillic, Greek
// or Asian encodings, whole words consist of bytes above 127.
func western(row []byte) bool {
	run := 0
	for _, b := range row {
		run++
		if b < utf8.RuneSelf {
			run = 0
		}
		if run > 3 || b == 0 || charmap.Windows1252.DecodeByte(b) == utf8.RuneError {
			return false
		}
	}
	return true
}
