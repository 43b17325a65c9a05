package textfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// The decoding is all x/text's. This file only chooses among the encodings that
// docs/cli.md promises to read without a flag. Any other needs --encoding.

// Text is a stream that is UTF-8, or else in an encoding that extends ASCII and that nothing has declared.
type Text struct {
	*bufio.Reader
	charset charset
}

// Decode reads src in the encoding of its byte-order mark, or else in enc, which may be nil.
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
