package fileio

import (
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/types/cell"
)

// inferKey loads a file whose key column has the cells.
func inferKey(t *testing.T, cells string, opts Options) result {
	t.Helper()
	opts.Key = []string{"id"}
	r := load(t, nil, opts, save(t, "x.csv", "ID;x\n"+strings.ReplaceAll(cells, "|", ";a\n")+";a"))
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r
}

func TestInferenceKeepsKeysApart(t *testing.T) {
	for _, cells := range []string{
		"2024.1.5|2024.01.5", "2024-1-5|2024-01-05", "2024/01/05|2024-01-05", "25.03.2024|25 Mar 2024", "2024-01-05|2024-01-05 00:00",
		"2024-01-05T12:00+01:00|2024-01-05T13:00+02:00", "2024-01-05 24:00|2024-01-06 00:00", "2024-01-05T10:00:00Z|2024-01-05T10:00:00.0Z",
		"true|TRUE", "0|-0", "1 000|1000", "1|1 ", "1.1|1.10", "1.0e2|0.1e3", "9007199254740993|0.5|0.50",
	} {
		t.Run(cells, func(t *testing.T) {
			r := inferKey(t, cells, Options{})
			r.want(t, "id=string; x=string", `{"id":"`+strings.ReplaceAll(cells, "|", `","x":"a"}`+"\n"+`{"id":"`)+`","x":"a"}`)
			if len(r.notices) != 1 || !strings.Contains(r.notices[0], "stored as text") {
				t.Errorf("the notes are %q", r.notices)
			}
		})
	}
}

func TestKeysThatStayApartKeepTheirType(t *testing.T) {
	for _, c := range []struct {
		cells, want string
		tried       int
	}{
		{"2024-1-5|2024-01-06|2024-1-5", "date", 0},
		{"2024-03-30T12:00+01:00|2024-03-31T12:00+02:00", "timestamp(us, UTC)", 0},
		{"true|FALSE|true", "bool", 0},
		// One spelling needs no trial, and several are not trusted without one.
		{"1|-20|300|0", "int64", 1},
		{"25.03.2024 10:24|26.03.2024 11:00", "timestamp(us)", 1},
		{"2024-01-05T10:00:00Z|2024-01-05T10:00:00.25Z", "timestamp(us, UTC)", 1},
		{"2024-1-5|2024-01-06|2024-01-05", "string", 2},
	} {
		if got := cell.TypeName(inferKey(t, c.cells, Options{keysTried: c.tried}).schema.Field(0)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.cells, got, c.want)
		}
	}
}

func TestKeysAreComparedAcrossFiles(t *testing.T) {
	r := load(t, nil, Options{Key: []string{"id"}}, save(t, "a.csv", "id\n25/03/2024\n"), save(t, "b.csv", "id\n03/25/2024\n"))
	r.want(t, "id=string", `{"id":"25/03/2024"}`+"\n"+`{"id":"03/25/2024"}`)
}
