package freshettest_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
)

// checkQueries goes through docs/queries.md, the paths of docs/filters.md, and the rows and definitions of docs/ingestion.md.
func checkQueries(t *testing.T) {
	for name, check := range map[string]func(*shop){
		"paths": checkPaths, "measures": checkMeasures, "documents": checkDocuments, "path indexes": checkPathIndexes,
		"select": checkSelect, "searches": checkSearchSQL, "bad statements": checkBadStatements, "describe": checkDescribe, "delete": checkDeleteSQL,
		"cursors": checkCursors, "bad summaries": checkBadSummaries, "many groups": checkManyGroups,
		"maps": checkMaps, "bad arrays": checkBadArrays, "evolve": checkEvolve, "bad definitions": checkBadDefinitions,
	} {
		t.Run(name, func(t *testing.T) { check(newShop(t, false)) })
	}
}

// cellText spells a value with Arrow's code alone. A time is in UTC, and midnight is left out.
func cellText(a arrow.Array, row int) string {
	if a.IsNull(row) {
		return "NULL"
	}
	switch a := a.(type) {
	case *array.Timestamp:
		at := a.Value(row).ToTime(a.DataType().(*arrow.TimestampType).Unit)
		return strings.TrimSuffix(at.Format("2006-01-02 15:04:05.999999999"), " 00:00:00")
	case *array.Decimal128:
		return a.Value(row).ToString(a.DataType().(arrow.DecimalType).GetScale())
	case *array.Decimal256:
		return a.Value(row).ToString(a.DataType().(arrow.DecimalType).GetScale())
	case *array.FixedSizeBinary:
		return hex.EncodeToString(a.Value(row))
	}
	return strings.Clone(a.ValueStr(row))
}

// linesOf reads a result to its end, and gives each row as its values between spaces.
func linesOf(r array.RecordReader, err error) (lines []string, _ error) {
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		batch := r.RecordBatch()
		for row := range int(batch.NumRows()) {
			var cells []string
			for _, column := range batch.Columns() {
				cells = append(cells, cellText(column, row))
			}
			lines = append(lines, strings.Join(cells, " "))
		}
	}
	return lines, r.Err()
}

// textOf is linesOf on one line, with an error in place of the rows.
func textOf(r array.RecordReader, err error) string {
	lines, err := linesOf(r, err)
	if err != nil {
		return err.Error()
	}
	return strings.Join(lines, "; ")
}

func (s *shop) selects(want, sql string, args ...any) {
	s.Helper()
	s.equal(fmt.Sprint(sql, " ", args), textOf(s.db.Query(s.ctx, sql, args...)), want)
}

// refuses requires ErrInvalid, with some words in it.
func (s *shop) refuses(what string, err error, words string) {
	s.Helper()
	if !errors.Is(err, freshet.ErrInvalid) || !strings.Contains(err.Error(), words) {
		s.Errorf("%.200s gave %v, want a refusal with %q", what, err, words)
	}
}

// inTwoLayouts asks the memtables, and then generations with blocks of two rows.
func (s *shop) inTwoLayouts(ask func()) {
	ask()
	s.reopen(manual, tinyBlocks)
	s.must(s.db.Flush(s.ctx))
	ask()
}
