package freshettest_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
)

// This file plays the files of testdata/queries, which say what an item of a SELECT gives.

func typesByName() map[string]arrow.DataType {
	fixed, n := arrow.FixedWidthTypes, field("n", numbers.Int32)
	types := map[string]arrow.DataType{
		"list": arrow.ListOf(n.Type), "vector": arrow.FixedSizeListOf(2, numbers.Float32),
		"map of text": arrow.MapOf(texts.String, n.Type), "map of numbers": arrow.MapOf(numbers.Uint64, n.Type),
		"struct": arrow.StructOf(n, field("ab", n.Type), field("AB", n.Type),
			field("in", arrow.LargeListOf(arrow.StructOf(n))), field("o", arrow.StructOf(field("ab", n.Type), n))),
	}
	for _, dt := range []arrow.DataType{
		numbers.Int8, numbers.Int16, numbers.Int64, numbers.Uint8, numbers.Uint16, numbers.Uint32, numbers.Uint64,
		fixed.Float16, numbers.Float32, numbers.Float64, fixed.Boolean, texts.String, texts.LargeString,
		&arrow.Decimal32Type{Precision: 4, Scale: 2}, &arrow.Decimal128Type{Precision: 9, Scale: 2},
		&arrow.Decimal128Type{Precision: 38}, &arrow.Decimal256Type{Precision: 40, Scale: 1},
		fixed.Date32, fixed.Duration_s, fixed.Timestamp_s, fixed.Timestamp_ns, &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Asia/Tokyo"},
	} {
		types[fmt.Sprint(dt)] = dt
	}
	return types
}

// An outcome is what an item gives from a table: a type and some values, or "refused" and none.
type outcome struct {
	table, sql, typ string
	values          []string
}

// outcomes makes a table for each column of a file.
func (s *shop) outcomes(file string) (all []outcome) {
	var table, columnType string
	types := typesByName()
	for line := range strings.Lines(string(or(os.ReadFile("testdata/queries/" + file)))) {
		parts := strings.Split(strings.TrimRight(line, "\r\n"), " | ")
		if name, ok := strings.CutPrefix(parts[0], "column "); ok {
			table, columnType = fmt.Sprint("t", len(all)), name
			s.fillColumn(table, types[name], parts[1:])
		} else if sql, typ, ok := strings.Cut(parts[0], " => "); ok && line[0] != '#' {
			all = append(all, outcome{table, sql, strings.Replace(typ, "same", columnType, 1), parts[1:]})
		}
	}
	return all
}

func (s *shop) fillColumn(table string, dt arrow.DataType, values []string) {
	var ids []int
	for id, value := range values {
		if ids = append(ids, id); value == "NULL" {
			values[id] = "null"
		} else if arrow.IsBaseBinary(dt.ID()) {
			values[id] = string(or(json.Marshal(value)))
		}
	}
	column := func(dt arrow.DataType, text string) arrow.Array {
		a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(text))
		return or(a, err)
	}
	spec := keyed(field("v", dt))
	columns := []arrow.Array{column(numbers.Int64, string(or(json.Marshal(ids)))), column(dt, "["+strings.Join(values, ",")+"]")}
	s.must(or(s.db.EnsureTable(s.ctx, table, spec)).Upsert(s.ctx, array.NewRecordBatch(spec.Schema, columns, int64(len(ids)))))
}

// comesOut returns the name that the result has for the item, unless that is refused.
func (s *shop) comesOut(o outcome) (name string) {
	sql := "SELECT " + o.sql + " FROM " + o.table
	r, err := s.db.Query(s.ctx, sql)
	lines, err := linesOf(r, err)
	if o.typ == "refused" {
		s.refuses(sql, err, "")
		return ""
	}
	if err != nil {
		s.Fatalf("%s gave %v", sql, err)
	}
	f := r.Schema().Field(0)
	s.equal(sql, fmt.Sprintf("%s %q", f.Type, lines), fmt.Sprintf("%s %q", strings.Replace(o.typ, "json", "utf8", 1), o.values))
	return f.Name
}

func checkMeasures(s *shop) {
	all := s.outcomes("measures.txt")
	s.inTwoLayouts(func() {
		for _, o := range all {
			if name := s.comesOut(o); name != "" {
				s.equal("the name of a measure", name, o.sql)
			}
		}
	})
}

// checkPaths also finds the rows by each value, without an index of the path and with one.
func checkPaths(s *shop) {
	all, indexes := s.outcomes("paths.txt"), map[string]map[string]freshet.Change{}
	s.inTwoLayouts(func() {
		for _, o := range all {
			name := s.comesOut(o)
			if name == "" {
				continue
			}
			// Groups, sorts and definitions pass a path on by its name, which so must be SQL for it.
			s.equal("the name of "+name, s.comesOut(outcome{o.table, name, o.typ, o.values}), name)
			s.findsBy(o)
			if indexes[o.table] == nil {
				indexes[o.table] = map[string]freshet.Change{}
			}
			if o.typ != "json" {
				indexes[o.table][name] = freshet.AddIndex(freshet.OrderedIndex(o.sql))
			}
		}
	})
	for table, byName := range indexes {
		var changes []freshet.Change
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			changes = append(changes, byName[name])
		}
		s.must(or(s.db.Table(table)).Alter(s.ctx, changes...))
	}
	s.reopen(manual)
	s.must(s.db.WaitForIndexes(s.ctx))
	for _, o := range all {
		s.findsBy(o)
	}
}

func (s *shop) findsBy(o outcome) {
	ids := map[string][]string{}
	for id, value := range o.values {
		ids[value] = append(ids[value], fmt.Sprint(id))
	}
	sql := "SELECT id FROM " + o.table + " WHERE " + o.sql
	for value, ids := range ids {
		switch want := strings.Join(ids, "; "); {
		case value == "NULL":
			s.selects(want, sql+" IS NULL")
		case o.typ == "json":
			s.refuses(sql, errOf(s.db.Query(s.ctx, sql+" = ?", value)), "JSON")
		default:
			s.selects(want, sql+" = ?", value)
		}
	}
}
