package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// NullCell stands for NULL when it is not in quotes, as an empty cell does. It lets a row of NULLs
// differ from an empty line.
const NullCell = `\N`

// Layout is where a CSV file's cells and header are. What is zero is found from the text.
type Layout struct {
	Delimiter  byte
	HeaderLine int64
	Skipped    int  // lines above the header that were found, and have text
	Doubtful   bool // the header was found, and has a number in it, as a row might
}

// CSVOptions says how to read CSV.
type CSVOptions struct {
	Layout
	Fallback byte                   // the delimiter if no line shows one
	Nulls    []string               // further cells that stand for NULL
	Known    func(name string) bool // names that the header is expected to have; may be nil
	// Stalls, if set, waits for more input, and reports whether it gave up.
	Stalls func() bool
}

// splitter cuts records into cells. encoding/csv would not say which were quoted, and so could not
// tell NULL from the empty string.
type splitter struct {
	delimiter byte
	padded    bool // a space follows each delimiter
	cells     []csvCell
}

type csvCell struct {
	text   []byte
	quoted bool
}

func (c csvCell) blank() bool { return len(bytes.TrimSpace(c.text)) == 0 }

// split reads the record that starts s, and returns its length with its line break.
func (sp *splitter) split(s []byte, eof bool) (int, error) {
	sp.cells = sp.cells[:0]
	for i := 0; ; i++ {
		if sp.padded && i > 0 && i < len(s) && s[i] == ' ' {
			i++
		}
		c, end, err := sp.cell(s, i, eof)
		if err != nil {
			return i, err
		}
		if len(sp.cells) == limits.Columns {
			return i, errColumns
		}
		sp.cells, i = append(sp.cells, c), end
		switch {
		case !eof && (i == len(s) || i == len(s)-1 && s[i] == '\r'):
			return i, errMore
		case i == len(s):
			return i, nil
		case s[i] == '\r' && i+1 < len(s) && s[i+1] == '\n':
			return i + 2, nil
		case s[i] != sp.delimiter:
			return i + 1, nil
		}
	}
}

func (sp *splitter) ends(c byte) bool { return c == sp.delimiter || c == '\n' || c == '\r' }

func (sp *splitter) cell(s []byte, start int, eof bool) (csvCell, int, error) {
	if start < len(s) && s[start] == '"' {
		c, end, err := sp.quoted(s, start, eof)
		// Most writers of tab-separated files quote nothing, so there a cell may just start with a quote.
		if err == nil || errors.Is(err, errMore) || sp.delimiter != '\t' {
			return c, end, err
		}
	}
	end := start
	for end < len(s) && !sp.ends(s[end]) {
		end++
	}
	return csvCell{text: s[start:end]}, end, nil
}

func (sp *splitter) quoted(s []byte, start int, eof bool) (csvCell, int, error) {
	end, doubled := start+1, false
	for {
		n := bytes.IndexByte(s[end:], '"')
		if n < 0 && eof {
			return csvCell{}, 0, errors.New("a quote opens here and is never closed")
		} else if n < 0 {
			return csvCell{}, 0, errMore
		}
		if end += n + 1; end == len(s) || s[end] != '"' {
			break
		}
		end, doubled = end+1, true
	}
	text := s[start+1 : end-1]
	for end < len(s) && s[end] == ' ' && sp.delimiter != ' ' {
		end++
	}
	if end < len(s) && !sp.ends(s[end]) {
		return csvCell{}, 0, fmt.Errorf(`text follows the closing quote of %s; a quote inside a cell is written ""`, cell.Quote(text))
	}
	if doubled {
		text = bytes.ReplaceAll(text, []byte(`""`), []byte(`"`))
	}
	return csvCell{text, true}, end, nil
}

type csvReader struct {
	*Reader
	splitter
	nulls     []string
	named     int  // the header's cells up to the last with a name
	quotesAll bool // the header has no cell without quotes, and needed none
}

// NewCSV reads up to the header. A file without any text has no names and no rows.
func NewCSV(text *Text, opts CSVOptions) (*Reader, Layout, error) {
	c := &csvReader{Reader: &Reader{in: newWindow(text)}, nulls: opts.Nulls}
	c.in.charset, c.next = text.charset, c.read
	layout, err := findLayout(c.in, opts)
	if err != nil {
		return nil, layout, err
	}
	c.delimiter = layout.Delimiter
	if err := c.header(layout.HeaderLine); err != nil && !errors.Is(err, io.EOF) {
		return nil, layout, err
	} else if err != nil && opts.HeaderLine > 1 {
		return nil, layout, &Error{opts.HeaderLine, errors.New("the file ends before this line, which --header-line names")}
	}
	return c.Reader, layout, nil
}

func (c *csvReader) header(line int64) error {
	for in := c.in; in.line < line; {
		switch n := bytes.IndexAny(in.text, "\r\n"); {
		case n >= 0 && (in.text[n] == '\n' || n+1 < len(in.text) || in.eof):
			if bytes.HasPrefix(in.text[n:], []byte("\r\n")) {
				n++
			}
			in.advance(n + 1)
		case in.eof:
			return io.EOF
		default:
			if err := in.more(); err != nil {
				return err
			}
		}
	}
	c.padded = true // so that a quote after a space opens a cell
	raw, err := c.record()
	if err != nil {
		return err
	}
	delimiters := bytes.Count(raw, []byte{c.delimiter})
	c.padded = delimiters > 0 && raw[0] != ' ' && bytes.Count(raw, []byte{c.delimiter, ' '}) == delimiters
	c.quotesAll = true
	for i, h := range c.cells {
		c.Names = append(c.Names, strings.TrimSpace(string(h.text)))
		if c.Names[i] != "" {
			c.named = i + 1
		}
		c.quotesAll = c.quotesAll && h.quoted && !NeedsQuotes(h.text)
	}
	c.Values = make([]cell.Value, len(c.Names))
	return nil
}

// record reads the next record that has any text, and returns it as written.
func (c *csvReader) record() ([]byte, error) {
	for in := c.in; ; {
		if len(in.text) == 0 && in.eof {
			return nil, io.EOF
		}
		n, err := c.split(in.text, in.eof)
		if errors.Is(err, errMore) {
			if err := in.more(); err != nil {
				return nil, err
			}
			continue
		} else if err != nil {
			return nil, in.fault(n, err)
		}
		raw := in.text[:n]
		recoded, err := in.charset.recode(raw)
		if recoded != nil {
			_, err = c.split(recoded, true)
		}
		if err != nil {
			return nil, in.fault(0, err)
		}
		c.Line = in.line
		in.advance(n)
		if slices.ContainsFunc(c.cells, func(x csvCell) bool { return x.quoted && !c.quotesAll || !x.blank() }) {
			return raw, nil
		}
	}
}

func (c *csvReader) read() error {
	if _, err := c.record(); err != nil {
		return err
	}
	if n := len(c.cells); n < c.named || n > len(c.Names) && filled(c.cells[len(c.Names):]) > 0 {
		return &Error{c.Line, fmt.Errorf("the row has %s, and the header has %d "+
			"(a cell with %q in it needs quotes; if the header is misread, see --delimiter and --header-line)",
			countCells(n), c.named, c.delimiter)}
	}
	allQuoted := c.quotesAll && !slices.ContainsFunc(c.cells, func(x csvCell) bool { return !x.quoted })
	clear(c.Values)
	for i, x := range c.cells[:min(len(c.cells), len(c.Values))] {
		null := (!x.quoted || allQuoted) && (len(x.text) == 0 || string(x.text) == NullCell)
		for _, word := range c.nulls {
			null = null || (!x.quoted || allQuoted) && string(bytes.TrimSpace(x.text)) == word
		}
		if !null {
			c.Values[i] = cell.Value{Kind: cell.Untyped, Text: x.text}
		}
	}
	return nil
}

func countCells(n int) string {
	if n == 1 {
		return "1 cell"
	}
	return fmt.Sprintf("%d cells", n)
}

// filled returns the number of cells up to the last that has text.
func filled(cells []csvCell) int {
	n := len(cells)
	for n > 0 && cells[n-1].blank() {
		n--
	}
	return n
}

// NeedsQuotes reports whether a text would be read back as something else if it were written bare.
func NeedsQuotes(text []byte) bool {
	return len(text) == 0 || len(bytes.TrimSpace(text)) < len(text) || string(text) == NullCell ||
		bytes.ContainsAny(text, delimiters+"\"\r\n")
}
