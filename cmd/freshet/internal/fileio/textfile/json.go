package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// position is where a JSON reader stands between rows.
type position int

const (
	outside position = iota
	arrayOpened
	afterRow
	afterComma
)

type jsonReader struct {
	*Reader
	at position
}

// NewJSON reads objects, and arrays of objects, in any number and however they are spread over lines.
func NewJSON(text *Text) *Reader {
	j := &jsonReader{Reader: &Reader{in: newWindow(text)}}
	j.in.charset, j.next = text.charset, j.read
	return j.Reader
}

func (j *jsonReader) read() error {
	j.Renamed = false
	for in := j.in; ; {
		err := j.seekRow()
		if err == nil {
			err = j.row()
		}
		switch {
		case !errors.Is(err, errMore):
			return err
		case !in.eof:
			if err := in.more(); err != nil {
				return err
			}
		case len(in.text) > 0:
			return in.fault(0, cell.ErrShort)
		case j.at != outside:
			return in.fault(0, errors.New("the file ends before its JSON array is closed"))
		default:
			return io.EOF
		}
	}
}

// seekRow moves to the brace that opens the next row.
func (j *jsonReader) seekRow() error {
	for in := j.in; ; in.advance(1) {
		rest := bytes.TrimLeft(in.text, " \t\r\n\ufeff")
		n := len(in.text) - len(rest)
		if len(rest) == 0 && !in.eof && bytes.HasSuffix(in.text, []byte("\r")) {
			n-- // half of a line break
		}
		if n > 0 {
			in.advance(n)
		}
		if len(rest) == 0 {
			return errMore
		}
		switch c := rest[0]; {
		case c == '{' && j.at != afterRow:
			return nil
		case c == '[' && j.at == outside:
			j.at = arrayOpened
		case c == ',' && j.at == afterRow:
			j.at = afterComma
		case c == ']' && (j.at == afterRow || j.at == arrayOpened):
			j.at = outside
		case len(rest) < 3 && !in.eof && c == 0xef: // perhaps the byte-order mark of a file that was appended
			return errMore
		default:
			want := `a row, such as {"id": 1}`
			if j.at == afterRow {
				want = "a comma or ]"
			}
			line, _, _ := bytes.Cut(rest, []byte("\n"))
			return in.fault(0, fmt.Errorf("invalid JSON: expected %s, found %s", want, cell.Quote(line)))
		}
	}
}

func (j *jsonReader) row() error {
	in := j.in
	n, err := j.members(in.text)
	if errors.Is(err, cell.ErrShort) {
		return errMore
	} else if err != nil {
		return in.fault(n, err)
	}
	recoded, err := in.charset.recode(in.text[:n])
	if recoded != nil {
		_, err = j.members(recoded)
	}
	if err != nil {
		return in.fault(0, err)
	}
	if len(j.Names) > len(j.Values) {
		j.Names, j.Renamed = j.Names[:len(j.Values)], true
	}
	j.Line = in.line
	in.advance(n)
	if j.at != outside {
		j.at = afterRow
	}
	return nil
}

func (j *jsonReader) members(text []byte) (int, error) {
	j.Values = j.Values[:0]
	return cell.Members(text, func(name []byte, v cell.Value) error {
		i := len(j.Values)
		if i == limits.Columns {
			return errColumns
		}
		if i == len(j.Names) || j.Names[i] != string(name) {
			j.Names, j.Renamed = append(j.Names[:i], string(name)), true
		}
		j.Values = append(j.Values, v)
		return nil
	})
}

var errColumns = fmt.Errorf("the row has more than the limit of %d columns", limits.Columns)

// StartsJSON reports whether the first character that is not a space is a brace, or a bracket that opens
// an array of objects.
func (t *Text) StartsJSON() (bool, error) {
	inArray := false
	for n := 1; n <= t.Size(); n++ {
		head, err := t.Peek(n)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false, err
		}
		switch c := head[n-1]; {
		case c == '[' && !inArray:
			inArray = true
		case c != ' ' && c != '\t' && c != '\r' && c != '\n':
			return c == '{' || inArray && (c == ']' || c == '[' || c == '-' || c-'0' < 10), nil
		}
	}
	return inArray, nil
}
