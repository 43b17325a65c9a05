package server

import (
	"errors"
	"io"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/foreign"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// The limits of one statement.
const (
	maxTextBytes    = 128 << 10 // which takes some hundred times that to parse
	maxHandleBytes  = 1 << 20   // its text and arguments, as they are sent
	maxArgumentRows = 10_000
	maxValueBytes   = 8 << 20 // its arguments when unpacked, with valueOverhead for each value and the text for each row
	valueOverhead   = 64
)

// A handle is a statement itself, so that the server has none to keep, count or expire, and to have one grants
// nothing. It serves as a ticket too. Its fields each follow their length: the text, and then the metadata
// and the body of each Arrow message of the arguments.
type handle []byte

var errHandle = errs.Invalid("the ticket or handle is damaged, or is not from a Freshet server")

func newHandle(sql string) (handle, error) { return handle(nil).with([]byte(sql)) }

func (h handle) with(fields ...[]byte) (handle, error) {
	for _, field := range fields {
		if len(h)+len(field) > maxHandleBytes {
			return nil, errTooLarge
		}
		h = protowire.AppendBytes(h, field)
	}
	return h, nil
}

var errTooLarge = status.Errorf(codes.ResourceExhausted,
	"a statement may have %d KiB of text and %d rows of arguments, and take %d MiB as it is sent and %d MiB unpacked; give a long list as one argument to IN ?",
	maxTextBytes>>10, maxArgumentRows, maxHandleBytes>>20, maxValueBytes>>20)

// cut takes off the first field.
func (h *handle) cut() ([]byte, error) {
	field, n := protowire.ConsumeBytes(*h)
	if n < 0 {
		return nil, errHandle
	}
	*h = (*h)[n:]
	return field, nil
}

// bind returns the handle with the arguments that a client sends, in place of any that it had.
func (h handle) bind(in *upload) (handle, error) {
	sql, err := h.cut()
	if err != nil {
		return nil, err
	}
	for h, err = handle(nil).with(sql); err == nil; {
		var meta, body []byte
		if meta, body, err = in.message(); errors.Is(err, io.EOF) {
			return h, nil
		} else if err == nil {
			h, err = h.with(meta, body)
		}
	}
	return nil, err
}

// A statement is SQL, and the arguments of each time that it is to run.
type statement struct {
	sql  string
	runs [][]any
}

func (h handle) statement() (s statement, _ error) {
	sql, err := h.cut()
	if len(sql) > maxTextBytes {
		return s, errTooLarge
	}
	if s = (statement{string(sql), [][]any{nil}}); err != nil || len(h) == 0 {
		return s, err
	}
	r, err := foreign.NewMessages(h.message, maxValueBytes)
	if err == nil && r.Schema.NumFields() > 0 {
		s.runs, err = argumentsOf(r, len(sql))
	}
	return s, err
}

func (h *handle) message() (meta, body []byte, err error) {
	if len(*h) == 0 {
		return nil, nil, io.EOF
	}
	if meta, err = h.cut(); err == nil {
		body, err = h.cut()
	}
	return meta, append([]byte(nil), body...), err // which aligns it
}

func argumentsOf(r *foreign.Reader, textBytes int) (runs [][]any, _ error) {
	for i, f := range r.Schema.Fields() {
		if !isArgument(f.Type, true) {
			return nil, errs.Invalid("argument %d is a %v, and must be a plain value or a list of them", i+1, f.Type)
		}
	}
	left := room(maxValueBytes)
	for {
		batch, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return runs, nil
		case err != nil:
			return nil, err
		case batch.NumRows() > int64(maxArgumentRows-len(runs)):
			return nil, errTooLarge
		}
		for row := range int(batch.NumRows()) {
			args := make([]any, batch.NumCols())
			left -= room(textBytes)
			for i, values := range batch.Columns() {
				if args[i] = left.value(values, row); left < 0 {
					return nil, errTooLarge
				}
			}
			runs = append(runs, args)
		}
	}
}

func isArgument(dt arrow.DataType, orList bool) bool {
	switch dt := dt.(type) {
	case arrow.ExtensionType:
		return isArgument(dt.StorageType(), false)
	case arrow.ListLikeType:
		return orList && isArgument(dt.Elem(), false)
	case arrow.NestedType, *arrow.DictionaryType:
		return false
	}
	return true
}

// room is the bytes left for the Go values of arguments. A few bytes of Arrow can stand for any number of NULLs.
type room int64

// value returns a row of an array, unless that leaves the room below zero.
func (r *room) value(a arrow.Array, row int) any {
	*r -= valueOverhead
	if list, ok := a.(array.ListLike); ok && a.IsValid(row) {
		from, to := list.ValueOffsets(row)
		if *r -= room(min(to-from, maxValueBytes) * 8); *r < 0 {
			return nil
		}
		return r.list(list.ListValues(), int(from), int(to))
	}
	value := govalue.Get(a, row)
	switch v := value.(type) {
	case string:
		*r -= room(len(v))
	case []byte:
		*r -= room(len(v))
	case time.Duration:
		if a.DataType().ID() == arrow.TIME64 && (v < 0 || v > 24*time.Hour) { // as arrow-go's database/sql driver sends a time.Time
			return time.Unix(0, int64(v))
		}
	}
	return value
}

func (r *room) list(elements arrow.Array, from, to int) any {
	if vector, ok := elements.(*array.Float32); ok && column.CountNulls(vector.Data(), from, to) == 0 {
		return vector.Float32Values()[from:to]
	} else if vector, ok := elements.(*array.Float64); ok && column.CountNulls(vector.Data(), from, to) == 0 {
		return vector.Float64Values()[from:to]
	}
	list := make([]any, to-from)
	for i := 0; i < len(list) && *r >= 0; i++ {
		list[i] = r.value(elements, from+i)
	}
	return list
}
