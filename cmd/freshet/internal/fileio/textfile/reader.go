// Package textfile cuts CSV and JSON, as people save them, into rows of named values.
// It finds the encoding, the delimiter and the header. What a value means is for package cell.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
	"github.com/freshet-db/freshet/internal/base/limits"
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
