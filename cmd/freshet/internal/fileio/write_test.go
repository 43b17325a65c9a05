package fileio

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// everyType gives values of each storage type, as JSON Lines spells them.
var everyType = map[string][]string{
	"null":               {"null"},
	"bool":               {"true", "false"},
	"int8":               {"-128", "127"},
	"int16":              {"-32768"},
	"int32":              {"2147483647"},
	"int64":              {"-9223372036854775808", "9223372036854775807"},
	"uint8":              {"255"},
	"uint16":             {"65535"},
	"uint32":             {"4294967295"},
	"uint64":             {"18446744073709551615"},
	"float16":            {"0.5", "65504", "5.9604645e-08", `"-Infinity"`},
	"float32":            {"0.1", "123456790", "3.4028235e+38", "1e-45"},
	"float64":            {"1.234", "-0", "1e+21", "5e-324", `"NaN"`, `"Infinity"`, "1152921504606847000"},
	"decimal32(9, 2)":    {"-0.05"},
	"decimal64(18, 0)":   {"999999999999999999"},
	"decimal(38, 3)":     {"1.234", "-99999999999999999999999999999999999.999"},
	"decimal256(76, 40)": {"-1.0000000000000000000000000000000000000001"},
	"date":               {`"1969-12-31"`, `"-0001-01-01"`, `"12024-02-29"`},
	"date64":             {`"2024-02-29"`},
	"time(s)":            {`"23:59:59"`},
	"time(ns)":           {`"00:00:00.000000001"`},
	"timestamp(s)":       {`"0001-01-01T00:00:00"`},
	"timestamp(ns, UTC)": {`"1677-09-21T00:12:43.145224192Z"`, `"2262-04-11T23:47:16.854775807Z"`},
	"duration(s)":        {`"9223372036854775807s"`, `"0s"`},
	"duration(ns)":       {`"-1.5s"`, `"10s"`, `"0s"`},
	"month_interval":     {`{"months":-3}`},
	"day_time_interval":  {`{"days":1,"milliseconds":2}`},
	"interval":           {`{"months":1,"days":2,"nanoseconds":3000000000000}`},
	"string":             {`""`, `" "`, `"\\N"`, `"a;b"`, `"\"q\",\r\n"`, `"\u001b[2J\u009b\u202e\u0000é"`, `"NULL"`, `"=1+1"`},
	"large_string":       {`"x"`},
	"binary":             {`""`, `"+/8="`},
	"large_binary":       {`"AA=="`},
	"binary(2)":          {`"AAE="`},
	"uuid":               {`"123e4567-e89b-12d3-a456-426614174000"`},
	"vector(2)":          {"[0.1,-2]", `["NaN",1]`},
	"list<int8, 2>":      {"[1,null]"},
	"list<list<string>>": {"[]", `[[],null,["]",""]]`},
	"list<null>":         {"[null]"},
	"large_list<uuid>":   {`["123e4567-e89b-12d3-a456-426614174000"]`},
	"map<string, int64>": {"{}", `{"a":1,"":null}`},
	"map<int32, date>":   {`[{"key":1,"value":"2024-01-02"}]`},

	"struct<a: int64, b: struct<c: binary>>": {`{"a":null,"b":{"c":"AA=="}}`},
}

func TestEveryTypeReadsBack(t *testing.T) {
	for name, values := range everyType {
		t.Run(name, func(t *testing.T) {
			schema := schemaOf("x=" + name)
			rows := `{"x":null}` + "\n" + `{"x":` + strings.Join(values, "}\n"+`{"x":`) + "}\n"
			r := load(t, schema, Options{}, save(t, "x", rows))
			r.want(t, "x="+name, rows)
			whole := r.batches[0]
			halves := []*Batch{{Rows: whole.Rows.NewSlice(0, 1)}, {Rows: whole.Rows.NewSlice(1, whole.Rows.NumRows())}}
			for _, format := range []Format{JSONL, CSV, Arrow, Parquet} {
				if _, err := NewWriter(io.Discard, schema, WriteOptions{Format: format}); err != nil {
					if format != Parquet || !strings.Contains(name, "interval") && !strings.HasPrefix(name, "duration") {
						t.Errorf("%s: %v", format, err)
					}
					continue
				}
				t.Run(string(format), func(t *testing.T) {
					load(t, schema, Options{}, save(t, "x", encode(WriteOptions{Format: format}, halves...))).want(t, "", rows)
				})
			}
		})
	}
}

func TestStoredTypesConvertWithoutLoss(t *testing.T) {
	for _, c := range []struct{ from, value, to, want, refusal string }{
		{"int64", "7", "int32", "7", ""},
		{"int64", "3000000000", "int32", "", `row 2: column "x": "3000000000" is not an int32`},
		{"int64", "123456790", "float32", "", "digits would be lost"},
		{"float32", "0.1", "float64", "0.10000000149011612", ""},
		{"float64", "0.5", "float32", "0.5", ""},
		{"float64", "0.123456789012", "float32", "", "digits would be lost"},
		{"float64", "1152921504606846976", "int64", "1152921504606846976", ""},
		{"decimal(5,2)", "1.50", "decimal(9,1)", "1.5", ""},
		{"list<float64>", "[0.123456789012,2]", "vector(2)", "[0.12345679,2]", ""},
		{"list<int16>", "[1,2]", "vector(2)", "[1,2]", ""},
		{"list<float64>", "[1]", "vector(2)", "", "row 2"},
		{"timestamp(ns,UTC)", `"2024-01-02T03:04:05Z"`, "timestamp(ms,UTC)", `"2024-01-02T03:04:05Z"`, ""},
		{"timestamp(ns)", `"2024-01-02T03:04:05.0001"`, "timestamp(ms)", "", "digits would be lost"},
		{"binary", `"aGk="`, "string", `"hi"`, ""},
		{"binary", `"/w=="`, "string", "", "not UTF-8"},
		{"string", `"aGk="`, "binary", "", "string cannot become"},
		{"struct<a: int8>", `{"a":1}`, "struct<b: bool, a: int64>", `{"b":null,"a":1}`, ""},
		{"int64", "1", "bool", "", "int64 cannot become"},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			stored := load(t, schemaOf("x="+c.from), Options{}, save(t, "x", `{"x":null} {"x":`+c.value+"}"))
			r := load(t, schemaOf("x="+c.to), Options{}, save(t, "x", encode(WriteOptions{Format: Arrow}, stored.batches...)))
			if c.refusal != "" {
				r.wantError(t, c.refusal)
			} else {
				r.want(t, "", `{"x":null}`+"\n"+`{"x":`+c.want+"}")
			}
		})
	}
}

func TestTextForPeople(t *testing.T) {
	r := load(t, nil, Options{}, save(t, "x", `{"n":-1,"=name":"日本語"} {"n":1234,"=name":"=cmd\u001b[2J\u202e\n"} {"n":null,"=name":"-x"}`))
	for _, c := range []struct {
		opts WriteOptions
		want string
	}{
		{WriteOptions{Format: Table}, "   n  =name\n----  ---------------------\n  -1  日本語\n1234  =cmd\\u001b[2J\\u202e\\n\nNULL  -x\n"},
		{WriteOptions{Format: Table, Width: 16}, "   n  =name\n----  ----------\n  -1  日本語\n1234  =cmd\\u001…\nNULL  -x\n"},
		{WriteOptions{Format: CSV, Spreadsheet: true, Terminal: true}, "n,'=name\n-1,日本語\n1234,'=cmd\\u001b[2J\\u202e\\n\n,'-x\n"},
	} {
		if got := encode(c.opts, r.batches...); got != c.want {
			t.Errorf("%+v: got\n%s\nwant\n%s", c.opts, got, c.want)
		}
	}
	if got, want := cell.Escape("é\x1b\x9b\u009b\u2066\r"), `é\u001b\x9b\u009b\u2066\r`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSpreadsheetsThatSplitAtSemicolons(t *testing.T) {
	r := load(t, nil, Options{}, save(t, "x.json", `{"n":1,"t":"a;=1+1;b\n@c; d-e"}`))
	got := encode(WriteOptions{Format: CSV, Spreadsheet: true}, r.batches...)
	if want := "n,t\n1,\"a;'=1+1;b\n'@c; d-e\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWriterReportsItsOutputsError(t *testing.T) {
	batch := load(t, nil, Options{}, save(t, "x", clean)).batches[0].Rows
	r, out := io.Pipe()
	r.Close()
	for _, format := range []Format{Table, JSONL, CSV, Arrow, Parquet} {
		w := must(NewWriter(out, batch.Schema(), WriteOptions{Format: format}))
		if err := errors.Join(w.Write(batch), w.Close()); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}

func TestParseValue(t *testing.T) {
	for _, c := range []struct{ field, text, want string }{
		{"k=text", " 007", `[" 007"]`},
		{"k=int", "42", "[42]"},
		{"k=vector[2]", "[1, 2.5]", "[[1 2.5]]"},
		{"k=duration(s)", "1h", "[3600]"},
		{"k=int", "", `column "k": the value is empty`},
		{"k=uint8", "-1", `column "k": "-1" is not a uint8: it is out of range`},
		{"k=date", "01/02/2024", "has two readings"},
	} {
		var got string
		if a, err := cell.ParseValue(must(cell.ParseField(c.field)), c.text); err != nil {
			got = err.Error()
		} else {
			got = a.String()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s %q: got %s, want %s", c.field, c.text, got, c.want)
		}
	}
	for _, spec := range []string{"int", "=int", "k=", "k=decimal", "k=decimal(2,3)", "k=vector(0)", "k=list<", "k=list<x>", "k=timestamp(us,Mars)"} {
		if _, err := cell.ParseField(spec); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%s: got %v", spec, err)
		}
	}
}

// FuzzValue checks that a type's name, and any value that it accepts, read back as themselves.
func FuzzValue(f *testing.F) {
	for name, values := range everyType {
		f.Add(name, strings.Trim(values[0], `"`))
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		field, err := cell.ParseField("x=" + name)
		if err != nil || leastBytes(field.Type) > 1<<16 {
			return
		}
		if again := must(cell.ParseField("x=" + cell.TypeName(field))); !again.Equal(field) {
			t.Fatalf("%s reads back as %s", field, again)
		}
		a, err := cell.ParseValue(field, text)
		if err != nil {
			return
		}
		schema := arrow.NewSchema([]arrow.Field{field}, nil)
		rows := encode(WriteOptions{Format: JSONL}, &Batch{Rows: array.NewRecordBatch(schema, []arrow.Array{a}, 1)})
		load(t, schema, Options{Stdin: strings.NewReader(rows)}, "-").want(t, "", rows)
	})
}

func TestPublicCorpus(t *testing.T) {
	shared := os.Getenv("FRESHET_SHARED")
	if shared == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	refused := map[string]string{
		"duplicate_fieldnames.arrow": "duplicate column names",
		"union.arrow":                "sparse_union",
		"int96_from_spark.parquet":   "INT96",
	}
	starts := map[string]string{
		"old_list_structure.parquet": `{"a":[[1,2],[3,4]]}`,
		"null_list.parquet":          `{"emptylist":[]}`,
		"byte_array_decimal.parquet": `{"value":1.00}`,
	}
	paths := must(filepath.Glob(filepath.Join(shared, "corpus", "[ap]*", "*")))
	if len(paths) == 0 {
		t.Fatal("no files")
	}
	for _, path := range paths {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			r := load(t, nil, Options{}, path)
			if feature, ok := refused[name]; ok {
				r.wantError(t, feature)
				return
			}
			if r.err != nil || !strings.HasPrefix(r.jsonl(), starts[name]) {
				t.Fatalf("error %v, rows %.200s", r.err, r.jsonl())
			}
			if len(r.batches) == 0 {
				return
			}
			for _, format := range []Format{JSONL, CSV, Parquet} {
				load(t, r.schema, Options{}, save(t, "x", encode(WriteOptions{Format: format}, r.batches...))).want(t, "", r.jsonl())
			}
		})
	}
}
