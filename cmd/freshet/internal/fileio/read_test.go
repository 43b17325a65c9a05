package fileio

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

const (
	clean       = "id,name,unit price,day\n1,Zoë,1234.5,2024-01-02\n2,\"Lee, \"\"Al\"\"\",-0.25,2024-03-25\n3,,,\n"
	cleanSchema = "id=int64; name=string; unit price=float64; day=date"
	cleanRows   = `{"id":1,"name":"Zoë","unit price":1234.5,"day":"2024-01-02"}
{"id":2,"name":"Lee, \"Al\"","unit price":-0.25,"day":"2024-03-25"}
{"id":3,"name":null,"unit price":null,"day":null}
`
)

func zipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(io.WriteString(w, s))
	must(0, w.Close())
	return b.String()
}

func TestWaysOfSaving(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy, s string) string {
		return must(unicode.UTF16(order, bom).NewEncoder().String(s))
	}
	batch := load(t, nil, Options{}, save(t, "clean.csv", clean)).batches[0]
	for name, content := range map[string]string{
		"clean":            clean,
		"gzip":             zipped(clean),
		"mark":             "\ufeff" + clean,
		"utf-16le":         utf16(unicode.LittleEndian, unicode.UseBOM, clean),
		"utf-16be bare":    utf16(unicode.BigEndian, unicode.IgnoreBOM, clean),
		"utf-16be":         utf16(unicode.BigEndian, unicode.UseBOM, clean),
		"utf-16le bare":    utf16(unicode.LittleEndian, unicode.IgnoreBOM, clean),
		"utf-32le":         must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(clean)),
		"windows-1252":     must(charmap.Windows1252.NewEncoder().String(clean)),
		"crlf":             edit("\n", "\r\n"),
		"cr":               edit("\n", "\r"),
		"no final newline": strings.TrimSpace(clean),
		"empty rows":       edit("\n", "\n\n,,,\n  \n"),
		"title":            "Orders, 2024\n\n" + clean,
		"padded title":     "Orders,,,\nExported,2024-04-01,,\n,,,\n" + clean,
		"comment":          "# by day, then id, ascending\n" + clean,
		"trailing comma":   edit("\n", ",\n"),
		"spaces":           edit(", ", ", ", ",", ", "),
		"tabs":             edit(", ", ", ", ",", "\t"),
		"pipes":            edit(", ", ", ", ",", "|"),
		"semicolons":       edit(", ", ", ", ",", ";", "1234.5", "1.234,5", ".", ","),
		"sep line":         "sep=;\r\n" + edit(", ", ", ", ",", ";"),
		"thousands":        edit("1234.5", `"1,234.50"`, "-0.25", "−0.25"),
		"day first":        edit("2024-01-02", "02.01.2024", "2024-03-25", "25.03.2024"),
		"month first":      edit("2024-01-02", "1/2/2024", "2024-03-25", "3/25/2024"),
		"month names":      edit("2024-01-02", `"January 2, 2024"`, "2024-03-25", "25-Mar-2024"),
		"long dates":       edit("2024-01-02", `"Tuesday, January 2nd, 2024"`, "2024-03-25", `"Mon, 25th Mar 2024"`),
		"spaced dates":     edit("2024-01-02", "2. January 2024", "2024-03-25", "25. 3. 2024"),
		"cjk dates":        edit("2024-01-02", "2024年1月2日", "2024-03-25", "2024年03月25日"),
		"all quoted": `"id","name","unit price","day"` + "\n" + `"1","Zoë","1234.5","2024/01/02"` + "\n" +
			`"2","Lee, ""Al""","-0.25","2024-03-25"` + "\n" + `"3","","",""`,
		"json lines":     cleanRows,
		"json array":     "[\n" + strings.Replace(strings.ReplaceAll(cleanRows, `,"`, ",\r\n\t\""), "}\n", "},", 2) + "]",
		"json utf-16":    utf16(unicode.LittleEndian, unicode.UseBOM, cleanRows),
		"json 1252":      must(charmap.Windows1252.NewEncoder().String(cleanRows)),
		"json other key": strings.Replace(cleanRows, `{"id":2`, `{"ID":2`, 1),
		"arrow":          encode(WriteOptions{Format: Arrow}, batch),
		"parquet":        encode(WriteOptions{Format: Parquet}, batch),
		"parquet gzip":   zipped(encode(WriteOptions{Format: Parquet}, batch)),
	} {
		t.Run(name, func(t *testing.T) {
			path := save(t, "orders", content)
			load(t, nil, Options{}, path).want(t, cleanSchema, cleanRows)
			load(t, schemaOf(cleanSchema), Options{}, path).want(t, "", cleanRows)
			load(t, nil, Options{Stdin: strings.NewReader(content)}, "-").want(t, cleanSchema, cleanRows)

			opts := Options{Stdin: iotest.OneByteReader(strings.NewReader(content))}
			opts.Dates = map[string]string{"day first": "dmy", "month first": "mdy"}[name]
			load(t, schemaOf(cleanSchema), opts, "-").want(t, "", cleanRows)
		})
	}
}

func TestInferenceLosesNothing(t *testing.T) {
	for _, c := range []struct{ cells, want, values string }{
		{"1|2|2.5", "float64", "1|2|2.5"},
		{"1|2|two", "string", `"1"|"2"|"two"`},
		{"7|007", "string", `"7"|"007"`},
		{"+4930123|5", "string", `"+4930123"|"5"`},
		{"555 123 456", "string", `"555 123 456"`},
		{"1 200|7", "int64", "1200|7"},
		{"||5", "int64", "null|null|5"},
		{"|", "string", "null|null"},
		{"9007199254740993|-9223372036854775808", "int64", "9007199254740993|-9223372036854775808"},
		{"18446744073709551615|0", "uint64", "18446744073709551615|0"},
		{"18446744073709551615|-1", "decimal(38, 0)", "18446744073709551615|-1"},
		{"9007199254740993|0.5", "decimal(38, 1)", "9007199254740993.0|0.5"},
		{"0.10000000000000001|1.000000000000000056e-01", "float64", "0.1|0.1"},
		{"1e999|1", "string", `"1e999"|"1"`},
		{"1|NaN|-inf", "float64", `1|"NaN"|"-Infinity"`},
		{"Nan", "string", `"Nan"`},
		{"1.234|2", "float64", "1.234|2"},
		{`"1,10"|"1,1"`, "string", `"1,10"|"1,1"`},
		{"TRUE|false", "bool", "true|false"},
		{"2024-01-02|2024-01-02 3:04 PM", "timestamp(us)", `"2024-01-02T00:00:00"|"2024-01-02T15:04:00"`},
		{"2024-01-02T03:04:05.123456789+05:30", "timestamp(ns, UTC)", `"2024-01-01T21:34:05.123456789Z"`},
		{"2024-01-02T03:04Z|2024-01-02T03:04", "string", `"2024-01-02T03:04Z"|"2024-01-02T03:04"`},
		{"2024-01-02 03:04:05 +0000 UTC", "timestamp(us, UTC)", `"2024-01-02T03:04:05Z"`},
		{"Fri 25 Mar 2024", "string", `"Fri 25 Mar 2024"`},
		{"3/25/24", "string", `"3/25/24"`},
		{"4711-5-6", "string", `"4711-5-6"`},
		{"12E3|1234", "string", `"12E3"|"1234"`},
		{"1e3|12e+2|1.5E3", "float64", "1000|1200|1500"},
		{"2023-02-29", "string", `"2023-02-29"`},
		{"13/01/2024|01/13/2024", "string", `"13/01/2024"|"01/13/2024"`},
		{"01/02/2024|soon", "string", `"01/02/2024"|"soon"`},
	} {
		t.Run(c.cells, func(t *testing.T) {
			content := "k,x\na," + strings.ReplaceAll(c.cells, "|", "\na,")
			rows := `{"k":"a","x":` + strings.ReplaceAll(c.values, "|", "}\n"+`{"k":"a","x":`) + "}"
			load(t, nil, Options{}, save(t, "x.csv", content)).want(t, "k=string; x="+c.want, rows)
		})
	}
}

func TestInferenceOfJSON(t *testing.T) {
	path := save(t, "x.jsonl", `{"a":"1","b":1,"c":[],"d":{"x":1},"e":{}}
{"a":"2","b":{"k": [1]},"c":[1,null,2.5],"d":{"y":["\ud83d\ude00"]},"f":NaN}`)
	load(t, nil, Options{}, path).want(t,
		"a=string; b=string; c=list<float64>; d=struct<x: int64, y: list<string>>; e=string; f=float64",
		`{"a":"1","b":"1","c":[],"d":{"x":1,"y":null},"e":"{}","f":null}
{"a":"2","b":"{\"k\": [1]}","c":[1,null,2.5],"d":{"x":null,"y":["😀"]},"e":null,"f":"NaN"}`)
}

func TestInferenceAcrossFiles(t *testing.T) {
	stored := load(t, schemaOf("id=int32; v=list<float64>"), Options{}, save(t, "s.json", `{"id":3,"v":[0.1,6]}`))
	r := load(t, nil, Options{Vectors: []string{"v"}, Names: []string{"id"}, Types: []string{"zip=string"}, RowNumber: "n"},
		save(t, "a.csv", "ID;V;Zip;x\n1;[1, 2];12345;1,5\n"),
		save(t, "b.csv", "x,id,v\n1.234,2,[3 4e0]\n"),
		save(t, "c.parquet", encode(WriteOptions{Format: Parquet}, stored.batches...)))
	r.want(t, "n=int64; id=int64; v=vector(2); zip=string; x=float64", `{"n":1,"id":1,"v":[1,2],"zip":"12345","x":1.5}
{"n":2,"id":2,"v":[3,4],"x":1.234}
{"n":3,"id":3,"v":[0.1,6]}`)
}

func TestAmbiguity(t *testing.T) {
	for _, c := range []struct {
		content, schema, flag string
		decided               Options
		rows                  string
	}{
		{"k,x\na,01/02/2024\n", "k=string; x=date", "--dates", Options{Dates: "dmy"}, `{"k":"a","x":"2024-02-01"}`},
		{"k,x\na,01/02/2024\n", "k=string; x=date", "--dates", Options{Dates: "mdy"}, `{"k":"a","x":"2024-01-02"}`},
		{"k;x\na;1.234\n", "k=string; x=int64", "--decimal", Options{Decimal: "comma"}, `{"k":"a","x":1234}`},
		{"k;x\na;1.234\n", "k=string; x=float64", "--decimal", Options{Decimal: "point"}, `{"k":"a","x":1.234}`},
		{"k,x\na,\"1,234\"\n", "k=string; x=int64", "--decimal", Options{Decimal: "point"}, `{"k":"a","x":1234}`},
		{"k,x\na,\xcc\xee\xf1\xea\xe2\xe0\n", "k=string; x=string", "--encoding", Options{Encoding: "windows-1251"}, `{"k":"a","x":"Москва"}`},
		{"1,2\n3,4\n", "1=int64; 2=int64", "--header-line", Options{HeaderLine: 1}, `{"1":3,"2":4}`},
	} {
		path := save(t, "x.csv", c.content)
		load(t, nil, Options{}, path).wantError(t, "x.csv line ", c.flag)
		load(t, nil, c.decided, path).want(t, c.schema, c.rows)
		load(t, schemaOf(c.schema), c.decided, path).want(t, "", c.rows)
		if c.flag != "--header-line" { // a table's names decide that
			load(t, schemaOf(c.schema), Options{}, path).wantError(t, "x.csv line 2", c.flag)
		}
	}
	// Another column's decimal comma decides it, however late.
	path := save(t, "x.tsv", "a\tb\n1.234\t\n2\t0,5\n")
	load(t, schemaOf("a=float64; b=float64"), Options{}, path).want(t, "", `{"a":1234,"b":null}`+"\n"+`{"a":2,"b":0.5}`)
}

func TestDatesThatNeedAFlag(t *testing.T) {
	for _, c := range []struct {
		text, typ string
		opts      Options
		want      string // a value in quotes, or part of an error
	}{
		{"45376", "date", Options{}, "--date-numbers"},
		{"45376", "date", Options{DateNumbers: "excel"}, `"2024-03-25"`},
		{"43914", "date", Options{DateNumbers: "excel1904"}, `"2024-03-25"`},
		{"45376,5452430556", "timestamp", Options{DateNumbers: "excel"}, `"2024-03-25T13:05:09"`},
		{"45376.5", "date", Options{DateNumbers: "excel"}, "time of day would be lost"},
		{"60", "date", Options{DateNumbers: "excel"}, "March 1900"},
		{"20240325", "date", Options{DateNumbers: "excel"}, "out of range"},
		{"20240325", "date", Options{DateNumbers: "yyyymmdd"}, `"2024-03-25"`},
		{"20240231", "date", Options{DateNumbers: "yyyymmdd"}, "not of the form"},
		{"1711371909.25", "timestamptz", Options{DateNumbers: "unix"}, `"2024-03-25T13:05:09.25Z"`},
		{"1711371909250", "timestamp", Options{DateNumbers: "unix"}, "out of range"},
		{"-250", "timestamp", Options{DateNumbers: "unix-ms"}, `"1969-12-31T23:59:59.75"`},
		{"25-Mar-24", "date", Options{}, "--years-from"},
		{"25-Mar-49", "date", Options{YearsFrom: 1950}, `"2049-03-25"`},
		{"25-Mar-50", "date", Options{YearsFrom: 1950}, `"1950-03-25"`},
		{"24/03/25", "date", Options{YearsFrom: 1950}, "--dates"},
		{"3/4/24 13:05", "timestamp", Options{YearsFrom: 1950, Dates: "mdy"}, `"2024-03-04T13:05:00"`},
		{"29.02.00", "date", Options{YearsFrom: 1900, Dates: "dmy"}, "is not a date"},
	} {
		t.Run(c.text, func(t *testing.T) {
			r := load(t, schemaOf("k=string; x="+c.typ), c.opts, save(t, "x.csv", "k;x\na;"+c.text))
			if c.want[0] == '"' {
				r.want(t, "", `{"k":"a","x":`+c.want+"}")
			} else {
				r.wantError(t, "line 2", c.want)
			}
		})
	}
	numbers := load(t, nil, Options{}, save(t, "x.json", `{"x":45376}`))
	stored := save(t, "x.parquet", encode(WriteOptions{Format: Parquet}, numbers.batches...))
	load(t, schemaOf("x=date"), Options{}, stored).wantError(t, "row 1", "--date-numbers")
	load(t, schemaOf("x=date"), Options{DateNumbers: "excel"}, stored).want(t, "", `{"x":"2024-03-25"}`)
}

func TestTwoDelimitersThatFit(t *testing.T) {
	path := save(t, "x.csv", "name;price, EUR\nAl;1,5\n")
	const schema, row = "name=string; price, EUR=float64", `{"name":"Al","price, EUR":1.5}`
	load(t, nil, Options{}, path).wantError(t, "line 1", "--delimiter")
	load(t, nil, Options{Delimiter: ";"}, path).want(t, schema, row)
	load(t, schemaOf(schema), Options{}, path).want(t, "", row)
	load(t, nil, Options{}, save(t, "x.tsv", "name\tprice, EUR\nAl\t1,5\n")).want(t, schema, row)
	load(t, nil, Options{}, save(t, "x.csv", "a,\tb\n1,\t2\n")).wantError(t, "line 1", "--delimiter")
	load(t, nil, Options{}, save(t, "x.csv", "a,b,c\t\n1,2,3\t\n")).want(t, "a=int64; b=int64; c=int64", `{"a":1,"b":2,"c":3}`)
	load(t, nil, Options{}, save(t, "x.csv", "name;\"price, EUR\"\nAl;1,5\n")).want(t, schema, row)
	load(t, nil, Options{}, save(t, "x.csv", "a,\"b;c;d\"\n1,\"x;y;z\"\n")).want(t, "a=int64; b;c;d=string", `{"a":1,"b;c;d":"x;y;z"}`)
}

func TestSurprisesAreNoted(t *testing.T) {
	for content, want := range map[string]string{
		"Al,30\nBo,40\n":                   "line 1 is taken as the header, though",
		"a,b\nx,y\n\ufeffa,b\nz,w\n":       "line 3 repeats the header",
		"a,b\nx,y\n\ufeff\"a\",\"b\"\n":    "line 3 repeats the header",
		"k,x\na,10-12-14\nb,7\nc,8\n":      `because of "10-12-14"`,
		"Sales, May\nid,who\n1,Al\n2,Bo\n": "--header-line if this line is the header",
		"k,x\na,NA\nb,NA\nc,5\n":           `because of "NA"`,
		"k,x\na,+1.5\nb,-2.5\n":            `because of "+1.5"`,
		"k,x\na,3/25/24\n":                 "--years-from",
		"k,x\na,2024.10.15\n":              `"2024.10.15" may be a version or a code`,
		"k,x\na,4711-5-6\n":                `"4711-5-6" may be a version or a code`,
		"k,x,y\na,1.2.10,NA\n":             "",
	} {
		r := load(t, nil, Options{}, save(t, "x.csv", content))
		if got := strings.Join(r.notices, "\n"); r.err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: got %q and %v, want %q", content, got, r.err, want)
		}
	}
	r := load(t, nil, Options{Renames: map[string]string{"id": "n", "nick": "who"}}, save(t, "x.csv", clean))
	if len(r.notices) != 1 || !strings.Contains(r.notices[0], `"nick"`) {
		t.Errorf("got %q", r.notices)
	}
}

func TestRefusals(t *testing.T) {
	table := schemaOf("id=int32; price=float64; v=vector(2); day=date")
	for _, c := range []struct{ name, content, want string }{
		{"o.csv", "id,price\n" + strings.Repeat("1,2\n", 4810) + "1,\"12,50 EUR\"\n", `o.csv line 4,812: column "price": "12,50 EUR" is not a float64`},
		{"o.csv", "id,price\n\"1\n\",2\n3000000000,1\n", `line 4: column "id": "3000000000" is not an int32: it is out of range`},
		{"o.csv", "id,price\n1.5,1\n", "digits would be lost"},
		{"o.csv", "id,price\n1,9007199254740993\n", "digits would be lost"},
		{"o.csv", "id,price\n1,n/a\n", "--null 'n/a'"},
		{"o.csv", "id,day\n1,2024-01-02 03:04\n", "the time of day would be lost"},
		{"o.csv", "id,price\n1\n", "line 2: the row has 1 cell, and the header has 2"},
		{"o.csv", "id,price\n1,2\n1,2,3\n", "line 3: the row has 3 cells"},
		{"o.csv", "id,price,\n1,2,3\n", "column 3, which has no name"},
		{"o.csv", "id,price\n1,\"2\n3,4\n", "line 2: a quote opens here and is never closed"},
		{"o.csv", "id,prize,colour\n", `line 1: the table has no column "prize", "colour"`},
		{"o.csv", "id,ID\n1,2\n", "duplicate column names"},
		{"o.csv", "PK\x03\x04", "save the sheet as CSV"},
		{"o.csv.gz", zipped("id,price\n1,2\n")[:25], "cut short"},
		{"o.parquet", "id,price\n1,2\n3,4\n", "Parquet file is damaged"},
		{"o.jsonl", "{\"id\":1}\n{\"v\":[1,2,3]}\n", `line 2: column "v": it has 3 elements, and the column has 2`},
		{"o.jsonl", `{"v":[1,"x"]}`, `element 2: "x" is not a float32`},
		{"o.jsonl", `{"v":[1,1e39]}`, "out of range"},
		{"o.jsonl", `{"id":1,"id":2}`, "duplicate"},
		{"o.jsonl", "{\"id\":1}\n{\"id\":2", "line 2: the JSON ends in the middle"},
		{"o.jsonl", `{"day":"\ud83d"}`, "half of a character"},
		{"o.json", "[\n{\"id\":1},\n", "before its JSON array is closed"},
		{"o.json", "[1,2]", "expected a row"},
	} {
		t.Run(c.want, func(t *testing.T) { load(t, table, Options{}, save(t, c.name, c.content)).wantError(t, c.want) })
	}
	deep := `{"a":` + strings.Repeat("[", 1e5) + strings.Repeat("]", 1e5) + "}"
	load(t, nil, Options{}, save(t, "x.json", deep)).wantError(t, "nested more than")
	load(t, nil, Options{Names: []string{"key"}}, save(t, "x.csv", clean)).wantError(t, `no column "key"; it has "id", "name"`)
	load(t, nil, Options{}, save(t, "x.csv", "a,b\né,1\n\xe9,2\n")).wantError(t, "line 3", "--encoding")
}

func TestNamesMatchLoosely(t *testing.T) {
	path := save(t, "x.csv", " Unit_Price ,Colour,ID\nNA,red,1\n")
	load(t, schemaOf(cleanSchema), Options{IgnoreUnknown: true, Nulls: []string{"NA"}}, path).want(t, "", `{"id":1,"unit price":null}`)
}

func TestNumberColumnsTakeLedgerSpellings(t *testing.T) {
	path := save(t, "x.csv", "a,b,c\n(7.25),3-,１２．５\n")
	load(t, nil, Options{}, path).want(t, "a=string; b=string; c=string", `{"a":"(7.25)","b":"3-","c":"１２．５"}`)
	load(t, schemaOf("a=float; b=int; c=float"), Options{}, path).want(t, "", `{"a":-7.25,"b":-3,"c":12.5}`)
}

func TestHeaderLikeAMagicNumber(t *testing.T) {
	for _, name := range []string{"PARENT", "PAR1", "PAR10", "ARROW1"} {
		load(t, nil, Options{}, save(t, "x", name+"\n1\n")).want(t, name+"=int64", `{"`+name+`":1}`)
	}
}

func TestNotices(t *testing.T) {
	r := load(t, nil, Options{}, save(t, "x.csv", "Report\nzip,n,who\n01234,1,Zo\xeb\n98765,n/a,7\n12345,3,Al\n"))
	want := []string{"line 2 is taken as the header", "read as Windows-1252",
		`line 3: column "zip" is stored as text, since "01234" may be a version or a code`, `line 4: column "n" is stored as text because of "n/a"`}
	if !slices.EqualFunc(r.notices, want, strings.Contains) {
		t.Errorf("got %q, want %q", r.notices, want)
	}
}

func TestPatchTellsAbsentFromNull(t *testing.T) {
	const rows = `{"id":1,"a":null}` + "\n" + `{"id":2,"a":5}` + "\n" + `{"id":3}` + "\n" + `{"id":4,"b":6}`
	r := load(t, schemaOf("id=int64; a=int64; b=int64"), Options{Patch: true}, save(t, "x.jsonl", rows))
	r.want(t, "", rows)
	if len(r.batches) != 3 {
		t.Errorf("got %d batches, want 3", len(r.batches))
	}
}

func TestBatchesAreBoundedAndLocated(t *testing.T) {
	var content strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&content, "{\"id\":%d,\"text\":%q}\n\n", i, strings.Repeat("x", 1000))
	}
	text := save(t, "x.jsonl", content.String())
	stored := save(t, "x.arrow", encode(WriteOptions{Format: Arrow}, load(t, nil, Options{}, text).batches...))
	for path, lastRow := range map[string]string{text: " line 1,999", stored: " row 1,000"} {
		for _, opts := range []Options{{BatchRows: 100}, {BatchBytes: 50_000}} {
			var read, total, rows int64
			opts.Progress = func(r, t int64) { read, total = r, t }
			r := load(t, nil, opts, path)
			for _, b := range r.batches {
				if rows += b.Rows.NumRows(); b.Rows.NumRows() > 100 {
					t.Errorf("%s: a batch has %d rows", path, b.Rows.NumRows())
				}
			}
			if rows != 1000 || read != total || total < 1e6 {
				t.Fatalf("%s: %d rows, %d of %d bytes, error %v", path, rows, read, total, r.err)
			}
			last := r.batches[len(r.batches)-1]
			err := last.Locate(&errs.RowError{Row: int(last.Rows.NumRows()) - 1, Column: "id", Err: errors.New("bad")})
			if want := path + lastRow + `: column "id": bad`; err.Error() != want {
				t.Errorf("got %q, want %q", err, want)
			}
		}
	}
}

func TestLongRow(t *testing.T) {
	long := strings.Repeat("line\n", 300_000)
	r := load(t, nil, Options{}, save(t, "x.csv.gz", zipped("a,b\n1,\""+long+"\"\n2,x\n")))
	r.want(t, "a=int64; b=string", fmt.Sprintf("{\"a\":1,\"b\":%q}\n{\"a\":2,\"b\":\"x\"}", long))
}

func TestEndlessRowTakesLittleMoreThanTheLimit(t *testing.T) {
	path := save(t, "x.csv.gz", zipped("a,b\n1,")+strings.Repeat(zipped(strings.Repeat("x", 1<<20)), 200))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	load(t, schemaOf("a=int; b=string"), Options{}, path).wantError(t, "line 2", "longer than the limit")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > limits.LineBytes*3/2 {
		t.Errorf("it allocated %d MiB", used>>20)
	}
}

func TestPipeDeliversBeforeItsEnd(t *testing.T) {
	for _, content := range []string{"Title\nid,x\n1,2\n", "id\n1\n", "{\"id\":1}\n"} {
		r, w := io.Pipe()
		go io.WriteString(w, content) //nolint:errcheck // the test fails if it does not arrive
		ctx, cancel := context.WithCancel(t.Context())
		var got []string
		for batch, err := range must(Open([]string{"-"}, Options{Stdin: r})).Batches(ctx, schemaOf("id=int64; x=int64")) {
			if err == nil {
				got = append(got, batch.Rows.Column(0).String())
			} else if errors.Is(err, context.Canceled) {
				got = append(got, "cancelled")
			}
			cancel()
		}
		cancel()
		w.Close()
		if want := []string{"[1]", "cancelled"}; !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

// FuzzText checks that any text is read or refused, and that what was read survives being written.
func FuzzText(f *testing.F) {
	for _, seed := range []string{clean, cleanRows, "T\na;b\n1,5;01/13/2024 1:02 PM\n", `[{"a":{"b":[1e3,"\u00e9"]}}]`} {
		f.Add(seed)
	}
	path := save(f, "x", "")
	f.Fuzz(func(t *testing.T, content string) {
		overwrite(path, content)
		r := load(t, nil, Options{}, path)
		if r.err != nil && !errors.Is(r.err, errs.ErrInvalid) {
			t.Fatal(r.err)
		}
		if r.err != nil || len(r.batches) != 1 || r.batches[0].Rows.NumCols() == 0 {
			return
		}
		for _, format := range []Format{JSONL, CSV} {
			overwrite(path, encode(WriteOptions{Format: format}, r.batches...))
			load(t, r.schema, Options{Format: format}, path).want(t, "", r.jsonl())
		}
	})
}

func BenchmarkVectorsFromJSON(b *testing.B) {
	var content strings.Builder
	for row := range 2000 {
		fmt.Fprintf(&content, `{"id":%d,"v":[0`, row)
		for i := range 783 {
			fmt.Fprintf(&content, ",%d", row*i%256)
		}
		content.WriteString("]}\n")
	}
	path := save(b, "x.jsonl", content.String())
	b.SetBytes(int64(content.Len()))
	for b.Loop() {
		must(0, load(b, nil, Options{Vectors: []string{"v"}}, path).err)
	}
}
