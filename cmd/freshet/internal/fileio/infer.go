package fileio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// A pipe of text may never end, so its types are taken from the rows that it has given by the time it has
// kept the reader waiting for sampleWait in all, or has given sampleBytes.
const (
	sampleWait  = time.Second
	sampleBytes = 256 << 20
)

// Infer reads all the files, and returns a schema that holds every value. What it reads of a pipe is
// copied to a temporary file for Batches. Every column but the row number is nullable. Empty input has no columns.
func (in *Input) Infer(ctx context.Context) (*arrow.Schema, error) {
	s := newSurvey(in)
	if err := s.run(ctx, nil); err != nil {
		return nil, err
	}
	var fields []arrow.Field
	if name := in.opts.RowNumber; name != "" {
		if _, taken := s.names.Find(name); taken {
			return nil, errs.Invalid("the input has a column %q, so the row number needs another name", name)
		}
		fields = append(fields, arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64})
	}
	for _, name := range s.wanted.List {
		if _, ok := s.names.Find(name); !ok && name != in.opts.RowNumber {
			return nil, s.lacks(name)
		}
	}
	for _, c := range s.columns {
		if c.blank() {
			continue
		}
		f, err := c.field(in, s.first)
		if err != nil {
			return nil, err
		}
		f.Name, f.Nullable = c.name, true
		fields = append(fields, f)
	}
	if in.opts.DateNumbers != "" && !slices.ContainsFunc(in.types, holdsDates) {
		return nil, errs.Invalid("--date-numbers needs to know which columns hold them: give --type COL=date or --type COL=timestamp")
	}
	return arrow.NewSchema(fields, nil), nil
}

// BeginsWith reports whether the first row of the first file has a column of a name, which may spare a
// call of Infer. It does not look into a pipe, and leaves any error to the pass that follows.
func (in *Input) BeginsWith(ctx context.Context, column string) bool {
	if len(in.files) == 0 || in.files[0].size < 0 {
		return false
	}
	src, err := in.open(ctx, in.files[0], nil)
	if err != nil {
		return false
	}
	defer src.close()
	if src.rows != nil && src.rows.Next() != nil {
		return false
	}
	names, _ := src.names()
	return slices.Contains(names, column)
}

// holdsDates reports whether a field has dates or timestamps at any depth.
func holdsDates(f arrow.Field) bool {
	if nested, ok := f.Type.(arrow.NestedType); ok {
		return slices.ContainsFunc(nested.Fields(), holdsDates)
	}
	return f.Type.ID() == arrow.DATE32 || f.Type.ID() == arrow.DATE64 || f.Type.ID() == arrow.TIMESTAMP
}

// survey gathers what files hold, column by column.
type survey struct {
	in      *Input
	wanted  cell.Names // by the options
	names   cell.Names
	columns []*surveyed
	first   cell.Place // the row under the first CSV header

	// The columns of a table that exists, for Beyond.
	table      []arrow.Field
	tableNames cell.Names
}

type surveyed struct {
	name      string
	unnamed   bool
	given     arrow.Field // by --type
	stored    arrow.Field // in Parquet and Arrow files
	tally     cell.Tally  // of text files
	keys      *cell.Keys  // of those too, if the column is in the key and has no given type
	vector    bool
	dimension int
	trial     *trial // if the table has the column
}

// blank reports whether the column is only a delimiter at the end of each line, or a gap in a sheet.
func (c *surveyed) blank() bool { return c.unnamed && c.tally.Empty() && c.stored.Type == nil }

func newSurvey(in *Input) *survey {
	s := &survey{in: in}
	names := slices.Concat(in.opts.Key, in.opts.Names, in.opts.Vectors)
	for _, f := range in.types {
		names = append(names, f.Name)
	}
	for _, name := range names {
		if !slices.Contains(s.wanted.List, name) {
			s.wanted.Add(name)
		}
	}
	return s
}

// run reads all the files, and keeps what it reads of a pipe for the next pass.
func (s *survey) run(ctx context.Context, known *cell.Names) error {
	for _, f := range s.in.files {
		if f.size < 0 {
			if err := s.in.record(f); err != nil {
				return f.explain(err)
			}
			defer f.rewind()
		}
	}
	return s.in.pass(ctx, known, s.add)
}

// lacks explains that the input has no column of a name.
func (s *survey) lacks(name string) error {
	hint := ""
	switch {
	case len(s.columns) == 0:
		return errs.Invalid("the input is empty, so it has no column %q", name)
	case s.first.Line > 0 || slices.ContainsFunc(s.columns, func(c *surveyed) bool { return c.unnamed }):
		hint = " (if the header is further down, name its line with --header-line)"
	}
	return errs.Invalid("the input has no column %q; it has %s%s", name, quoteNames(s.names.List), hint)
}

// bind returns the column for each of the source's current names, adding those that are new.
func (s *survey) bind(src *source) ([]*surveyed, error) {
	names, unnamed := src.names()
	columns := make([]*surveyed, len(names))
	spelt := make(map[string]bool, len(names))
	for _, name := range names {
		if spelt[name] {
			return nil, src.fault(fmt.Errorf("duplicate column names are not supported: %q", name))
		}
		spelt[name] = true
	}
	// Two names that differ only in spelling are one column, unless they stand side by side.
	respell := func(known *cell.Names, name string) (int, bool) {
		i, ok := known.Find(name)
		if !ok || known.List[i] != name && spelt[known.List[i]] {
			return 0, false
		}
		spelt[known.List[i]] = true
		return i, true
	}
	for i, name := range names {
		if at, ok := respell(&s.names, name); ok {
			columns[i] = s.columns[at]
			continue
		}
		if len(s.columns) == limits.Columns {
			return nil, src.fault(fmt.Errorf("the input has more than the limit of %d columns", limits.Columns))
		}
		if at, ok := respell(&s.wanted, name); ok {
			name = s.wanted.List[at]
		}
		c := &surveyed{name: name, unnamed: unnamed[i], vector: slices.Contains(s.in.opts.Vectors, name)}
		for _, f := range s.in.types {
			if f.Name == name {
				c.given, c.vector = f, false
			}
		}
		if c.given.Type == nil && slices.Contains(s.in.opts.Key, name) {
			c.keys = &cell.Keys{Limit: s.in.opts.keysTried}
		}
		if at, ok := s.tableNames.Find(name); ok {
			c.trial = &trial{field: s.table[at]}
		}
		s.names.Add(name)
		s.columns, columns[i] = append(s.columns, c), c
	}
	return columns, nil
}

func (s *survey) add(src *source) error {
	columns, err := s.bind(src)
	if err != nil {
		return err
	}
	if src.batches != nil {
		return addStored(src, columns)
	}
	defer s.endFile(src)
	var last int64 // the line of the last row
	sampled := false
	src.idle = func() error {
		if sampled = sampled || last > 0 && src.waited >= sampleWait; sampled {
			return errFound
		}
		return nil
	}
	err = src.eachRow(func() error {
		last = src.rows.Line
		if src.rows.Renamed {
			if columns, err = s.bind(src); err != nil {
				return err
			}
		}
		at := src.file.line(src.rows.Line)
		if s.first.Line == 0 && src.file.layout.Delimiter != 0 {
			s.first = at
		}
		for i, v := range src.rows.Values {
			if c := columns[i]; c.vector {
				c.dimension, err = cell.Dimension(v, c.dimension)
			} else if v.Kind != cell.Nested || c.given.Type == nil {
				err = c.tally.Add(v, at)
			}
			if keys := columns[i].keys; keys != nil {
				keys.Add(v, at.Line)
			}
			if trial := columns[i].trial; trial != nil {
				trial.add(v, src.style)
			}
			if err != nil {
				return src.fault(inColumn(columns[i].name, err))
			}
		}
		if sampled = sampled || src.pipe != nil && src.read >= sampleBytes; sampled {
			return errFound
		}
		return nil
	})
	if sampled && errors.Is(err, errFound) {
		s.in.notice("%s has not ended, so the types are those of its rows up to line %s (see --type)", src.file.name, cell.Thousands(last))
		return nil
	}
	return err
}

// endFile records how the file spells the numbers and dates of each column.
func (s *survey) endFile(src *source) {
	tallies := make([]*cell.Tally, len(s.columns))
	for i, c := range s.columns {
		tallies[i] = &c.tally
	}
	src.file.styles = map[string]cell.Style{}
	for i, style := range cell.EndFile(tallies, src.style, src.file.layout.Delimiter == ',') {
		src.file.styles[s.columns[i].name] = style
		if keys := s.columns[i].keys; keys != nil {
			keys.EndFile(src.file.name, style)
		}
	}
}

var errFound = errors.New("enough is known")

// addStored takes a columnar file's types from its schema, and reads only until it has seen each vector.
func addStored(src *source, columns []*surveyed) error {
	for i, c := range columns {
		f, err := cell.StorageField(src.batches.Schema.Field(i))
		if err == nil && c.stored.Type != nil && c.given.Type == nil && !c.vector {
			f, err = c.unify(c.stored, f)
		}
		if err != nil {
			return inColumn(c.name, err)
		}
		if list, ok := f.Type.(*arrow.FixedSizeListType); ok && c.dimension == 0 {
			c.dimension = int(list.Len())
		}
		c.stored = f
	}
	unknown := func(c *surveyed) bool { return c.vector && c.dimension == 0 }
	if !slices.ContainsFunc(columns, unknown) {
		return nil
	}
	err := src.eachBatch(func(batch arrow.RecordBatch, before int64) error {
		for i, c := range columns {
			if !unknown(c) {
				continue
			}
			format := cell.NewFormatter(batch.Schema().Field(i), batch.Column(i))
			for row := 0; unknown(c) && int64(row) < batch.NumRows(); row++ {
				var err error
				text, kind := format(nil, row)
				if c.dimension, err = cell.Dimension(cell.Value{Kind: kind, Text: text}, 0); err != nil {
					return &errs.RowError{Row: int(before) + row, Column: c.name, Err: err}
				}
			}
		}
		if slices.ContainsFunc(columns, unknown) {
			return nil
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		return nil
	}
	return err
}

func quoteNames(names []string) string {
	const most = 20
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(most, len(names))] {
		quoted = append(quoted, cell.Quote([]byte(name)))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
