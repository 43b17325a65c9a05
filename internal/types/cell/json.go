package cell

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/freshet-db/freshet/internal/types/govalue"
)

// This file cuts JSON without a library. A tokenizer checks each number of a vector
// before the column parses it again, which makes an ingest of vectors over 30% slower:
// the command's BenchmarkJSONLibrary has both sides. It would also refuse the bare NaN
// and Infinity that Python writes.

// ErrShort means that the text ends inside a JSON value.
var ErrShort = errors.New("the JSON ends in the middle of a value")

// Members calls visit for each member of the JSON object that starts s, and returns the object's length.
// Arrays and objects within it are only delimited: their reader checks them.
func Members(s []byte, visit func(name []byte, v Value) error) (int, error) {
	return sequence(s, '{', '}', func(i int) (int, error) {
		if s[i] != '"' {
			return i, unexpected(s[i:], "a name in double quotes")
		}
		name, i, err := scanString(s, i)
		if err != nil {
			return i, err
		}
		if i = skipSpace(s, i); i == len(s) || s[i] != ':' {
			return i, unexpected(s[i:], "a colon")
		}
		v, i, err := scanValue(s, skipSpace(s, i+1))
		if err != nil {
			return i, err
		}
		return i, visit(name, v)
	})
}

// eachMember is Members for a text that holds nothing else.
func eachMember(s []byte, visit func(name []byte, v Value) error) error {
	n, err := Members(s, visit)
	if err == nil && n < len(s) {
		return unexpected(s[n:], "nothing more")
	}
	return err
}

// eachElement calls visit for each element of the JSON array s.
func eachElement(s []byte, visit func(Value) error) error {
	n, err := sequence(s, '[', ']', func(i int) (int, error) {
		v, i, err := scanValue(s, i)
		if err != nil {
			return i, err
		}
		return i, visit(v)
	})
	if err == nil && n < len(s) {
		return unexpected(s[n:], "nothing more")
	}
	return err
}

// sequence walks comma-separated items between brackets. The offset it returns is the end, or the fault.
func sequence(s []byte, opening, closing byte, item func(at int) (end int, err error)) (int, error) {
	if len(s) == 0 || s[0] != opening {
		return 0, unexpected(s, string(opening))
	}
	i := skipSpace(s, 1)
	if i < len(s) && s[i] == closing {
		return i + 1, nil
	}
	for i < len(s) {
		var err error
		if i, err = item(i); err != nil {
			return i, err
		}
		next := skipSpace(s, i)
		switch {
		case next == len(s):
			return i, ErrShort
		case s[next] == closing:
			return next + 1, nil
		case s[next] != ',':
			return i, unexpected(s[next:], "a comma or "+string(closing))
		}
		i = skipSpace(s, next+1)
	}
	return i, ErrShort
}

func unexpected(rest []byte, want string) error {
	if len(rest) == 0 {
		return ErrShort
	}
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return fmt.Errorf("invalid JSON: expected %s, found %s", want, Quote(line))
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func skipSpace(s []byte, i int) int {
	for i < len(s) && isSpace(s[i]) {
		i++
	}
	return i
}

func scanValue(s []byte, i int) (Value, int, error) {
	if i == len(s) {
		return Value{}, i, ErrShort
	}
	switch s[i] {
	case '"':
		text, end, err := scanString(s, i)
		return Value{String, text}, end, err
	case '[', '{':
		end, err := skipNested(s, i)
		return Value{Nested, s[i:end]}, end, err
	}
	end := i
	for end < len(s) && s[end] > ' ' && s[end] != ',' && s[end] != ']' && s[end] != '}' {
		end++
	}
	if end == len(s) {
		return Value{}, i, ErrShort
	}
	word := s[i:end]
	if _, ok := govalue.ScanNumber(word); !ok {
		switch string(word) {
		case "null":
			return Value{}, end, nil
		case "true", "false", "NaN", "Infinity", "-Infinity": // Python writes the last three
		default:
			return Value{}, i, unexpected(s[i:], "a value")
		}
	}
	return Value{Literal, word}, end, nil
}

// skipNested finds the end of the array or object at i.
func skipNested(s []byte, i int) (int, error) {
	// A vector is most of its file, and IndexByte crosses it many bytes at a time.
	if s[i] == '[' {
		if n := bytes.IndexByte(s[i:], ']'); n > 0 {
			inner := s[i+1 : i+n]
			if bytes.IndexByte(inner, '"') < 0 && bytes.IndexByte(inner, '[') < 0 {
				return i + n + 1, nil
			}
		}
	}
	for depth, j := 0, i; j < len(s); j++ {
		switch s[j] {
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return j + 1, nil
			}
		case '"':
			end, _, err := skipString(s, j)
			if err != nil {
				return end, err
			}
			j = end - 1
		}
	}
	return i, ErrShort
}

func skipString(s []byte, i int) (end int, escaped bool, err error) {
	for j := i + 1; j < len(s); j++ {
		switch s[j] {
		case '"':
			return j + 1, escaped, nil
		case '\\':
			escaped = true
			j++
		case '\n':
			return j, false, errors.New("invalid JSON: the line ends inside a string")
		}
	}
	return i, false, ErrShort
}

func scanString(s []byte, i int) (text []byte, end int, err error) {
	end, escaped, err := skipString(s, i)
	if err != nil {
		return nil, end, err
	}
	text = s[i+1 : end-1]
	if escaped {
		text, err = unescape(text)
	}
	return text, end, err
}

// unescape differs from encoding/json in refusing half a surrogate pair, which that would replace.
func unescape(s []byte) ([]byte, error) {
	out := make([]byte, 0, len(s))
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(out, s...), nil
		}
		out, s = append(out, s[:i]...), s[i:]
		if k := bytes.IndexByte([]byte(`"\/bfnrt`), s[1]); k >= 0 {
			out, s = append(out, "\"\\/\b\f\n\r\t"[k]), s[2:]
			continue
		}
		r, n := codeUnit(s), 6
		if utf16.IsSurrogate(r) {
			if r, n = utf16.DecodeRune(r, codeUnit(s[6:])), 12; r == utf8.RuneError {
				return nil, fmt.Errorf("invalid JSON: %s is half of a character", s[:6])
			}
		}
		if r < 0 {
			return nil, unexpected(s, "an escape")
		}
		out, s = utf8.AppendRune(out, r), s[n:]
	}
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(s []byte) rune {
	if len(s) >= 6 && s[0] == '\\' && s[1] == 'u' {
		if n, err := strconv.ParseUint(string(s[2:6]), 16, 16); err == nil {
			return rune(n)
		}
	}
	return -1
}
