package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
)

// Bounds on what a program's output may cost.
const (
	longestLine  = 256 << 20
	excerptBytes = 300
	leadBytes    = 40 // before a fault in a line
	tailBytes    = 4096
	tailLines    = 20
)

// An Error says how a program broke off the conversation. Its text quotes the
// program's output as it came, so escape it for a terminal.
type Error struct {
	// Died is set if the program ended by itself. Otherwise it had to be ended.
	Died bool

	what, request string
	stderr        *tail // is at rest by the time that a caller has the error
}

func (e *Error) Error() string {
	text := "the adapter " + e.what
	if e.request != "" {
		text += "\n  request: " + e.request
	}
	if end := e.stderr.lines(); len(end) > 0 {
		return text + "\n  the end of its standard error:\n    " + strings.Join(end, "\n    ")
	}
	return text + "\n  its standard error is empty"
}

// excerpt returns the start of a line.
func excerpt(line []byte) string {
	line = bytes.TrimRight(line, "\r\n")
	if len(line) > excerptBytes {
		return fmt.Sprintf("%s... (%d bytes)", line[:excerptBytes], len(line))
	}
	return string(line)
}

// notJSON says why a line is not JSON. One that starts as a reply does is no log, and
// its fault, such as a bare NaN, may lie far beyond its excerpt.
func notJSON(line []byte) error {
	e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(line, new(json.RawMessage)))
	if !ok || !bytes.HasPrefix(line, []byte(`{"`)) {
		return errors.New("it is not JSON; logs belong on standard error")
	}
	return fmt.Errorf("it is not JSON: %w, at the end of %s", e, bytes.TrimSpace(line[max(0, e.Offset-leadBytes):e.Offset]))
}

// lines is a writer that cuts what it gets into lines.
type lines struct {
	limit int
	// each must not keep the line, which is not whole if it grew past the limit.
	each       func(line []byte, whole bool)
	buffer     []byte
	unfinished atomic.Int64 // len(buffer), for other goroutines
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.buffer = append(l.buffer, piece...)
		if whole := piece[len(piece)-1] == '\n'; whole || len(l.buffer) > l.limit {
			l.each(l.buffer, whole)
			l.buffer = l.buffer[:0]
		}
	}
	l.unfinished.Store(int64(len(l.buffer)))
	return len(p), nil
}

// A tail is a writer that keeps the end of what it gets.
type tail struct{ end []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.end = append(t.end, p...)
	t.end = t.end[max(0, len(t.end)-tailBytes):]
	return len(p), nil
}

func (t *tail) lines() []string {
	all := strings.FieldsFunc(string(t.end), func(r rune) bool { return r == '\n' || r == '\r' })
	return all[max(0, len(all)-tailLines):]
}
