package textfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// Text is a stream that is UTF-8, or else in an encoding that extends ASCII and that nothing has declared.
type Text struct {
	*bufio.Reader
	charset charset
}

var marks = []struct {
	bytes    string
	encoding encoding.Encoding
}{
	{"\xef\xbb\xbf", unicode.UTF8},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// Decode reads src in the encoding of its byte-order mark, or else in the named one, if a name is given.
func Decode(src *bufio.Reader, name string) (*Text, error) {
	var (
		enc encoding.Encoding
		err error
	)
	if name != "" {
		if enc, err = Encoding(name); err != nil {
			return nil, err
		}
	}
	head, err := src.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if enc == nil && len(head) == 4 { // UTF-16 without a mark still has zeros in its first characters
		if head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0 {
			enc = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
		} else if head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0 {
			enc = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
		}
	}
	for _, mark := range marks {
		if bytes.HasPrefix(head, []byte(mark.bytes)) {
			enc = mark.encoding
			_, _ = src.Discard(len(mark.bytes)) // they are buffered
			break
		}
	}
	if enc == nil || enc == unicode.UTF8 {
		return &Text{src, charset{isUTF8: enc != nil}}, nil
	}
	return &Text{bufio.NewReader(enc.NewDecoder().Reader(src)), charset{isUTF8: true, decoded: true}}, nil
}

// Encoding looks an encoding up by one of the names that the web uses for it.
func Encoding(name string) (encoding.Encoding, error) {
	enc, err := htmlindex.Get(name)
	if err != nil && name == "latin-1" {
		return charmap.Windows1252, nil
	} else if err != nil {
		return nil, errs.Invalid("unknown encoding %q; some known ones: utf-8, utf-16le, windows-1252, windows-1251, shift_jis, gbk", name)
	}
	return enc, nil
}

// charset settles, row by row, whether undeclared text is UTF-8 or Windows-1252.
type charset struct {
	isUTF8  bool // declared, or proved by a character of several bytes
	decoded bool // by a decoder that puts U+FFFD for what it cannot read
	guessed bool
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
		if c.isUTF8 = true; c.guessed {
			return nil, errEncoding
		}
		return nil, nil
	case c.isUTF8 || !western(row):
		return nil, errEncoding
	}
	c.guessed = true
	return charmap.Windows1252.NewDecoder().Bytes(row)
}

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
		if run++; b < utf8.RuneSelf {
			run = 0
		}
		if run > 3 || b == 0 || charmap.Windows1252.DecodeByte(b) == utf8.RuneError {
			return false
		}
	}
	return true
}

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
