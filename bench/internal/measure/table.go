package measure

import (
	"fmt"
	"log"
	"math"
	"strconv"
	"strings"
)

// A Table is a Markdown table.
type Table struct {
	header []string
	rows   [][]string
}

// NewTable returns a table with the given column names.
func NewTable(header ...string) *Table { return &Table{header: header} }

// Add adds a row, and logs it as a sign of progress.
func (t *Table) Add(cells ...string) {
	t.rows = append(t.rows, cells)
	log.Print(strings.Join(cells, " | "))
}

// Print writes the table to standard output, if it has rows.
func (t *Table) Print() {
	if len(t.rows) == 0 {
		return
	}
	fmt.Printf("| %s |\n|%s\n", strings.Join(t.header, " | "), strings.Repeat("---|", len(t.header)))
	for _, row := range t.rows {
		fmt.Printf("| %s%s |\n", strings.Join(row, " | "), strings.Repeat(" | ", len(t.header)-len(row)))
	}
	fmt.Println()
}

// Number formats x to three significant digits.
func Number(x float64) string {
	if x == 0 || math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Sprint(x)
	}
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	switch {
	case x >= 1e6:
		return Number(x/1e6) + " M"
	case x >= 1e3:
		return fmt.Sprintf("%d,%03d", int(x)/1000, int(x)%1000)
	}
	return strconv.FormatFloat(x, 'f', 2-int(math.Floor(math.Log10(math.Abs(x)))), 64)
}

// Times formats a ratio.
func Times(ratio float64) string { return Number(ratio) + "×" }

// Percent formats a share.
func Percent(share float64) string { return Number(100*share) + "%" }

// MiB formats a number of bytes.
func MiB(bytes int64) string { return Number(float64(bytes)/(1<<20)) + " MiB" }

// Millis formats a number of seconds.
func Millis(seconds float64) string { return Number(1000*seconds) + " ms" }

// Verdict says whether a target is met.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
