package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// databaseInfo is what info prints. Scripts rely on its JSON names.
type databaseInfo struct {
	Branch    string           `json:"branch"`
	Version   uint64           `json:"version"`
	Format    int              `json:"format"`
	Retention string           `json:"retention"`
	Offsets   map[string]int64 `json:"offsets"`
	Tables    []tableInfo      `json:"tables"`

	RetentionCap int64     `json:"retention_cap,omitempty"`
	Disk         *diskInfo `json:"disk,omitempty"`
}

type tableInfo struct {
	Name         string       `json:"name"`
	LiveRows     int64        `json:"live_rows"`
	DeadRows     int64        `json:"dead_rows"`
	MemtableRows int64        `json:"memtable_rows"`
	Generations  int          `json:"generations"`
	Bytes        int64        `json:"bytes"`
	Key          []string     `json:"key"`
	OrderBy      string       `json:"order_by,omitempty"`
	Zstd         bool         `json:"zstd"`
	Columns      []columnInfo `json:"columns"`
	Indexes      []indexInfo  `json:"indexes"`
	rulesInfo
}

type columnInfo struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type indexInfo struct {
	Column     string `json:"column"`
	Kind       string `json:"kind"`
	Metric     string `json:"metric,omitempty"`
	Language   string `json:"language,omitempty"`
	Covered    int64  `json:"covered_rows"`
	Rows       int64  `json:"rows"`
	Bytes      int64  `json:"bytes"`
	Partitions int    `json:"partitions,omitempty"`
}

func infoCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info DB [TABLE]",
		Short: "Show each table's rows, generations, bytes, columns and indexes",
		Long: `Show the database's version, format and offsets, and each table's rows, generations, bytes, columns and indexes.

Dead rows have been replaced or deleted, and take space until a compaction. Rows that an index does
not cover yet are read exactly, so they are found, but more slowly.

Without TABLE, it also splits all the bytes of the folder by what keeps them. "freshet compact" frees
dead rows, and "freshet gc --retention 0" what is retained for old versions.`,
		Example: `  freshet info data/shop
  freshet info data/shop items --format jsonl`,
	}
	format := "table"
	choiceFlag(cmd, &format, "format", "table, or jsonl for one JSON object", "table", "jsonl")
	return a.dbCommand(readOnly, cmd, func(ctx context.Context, db *freshet.DB, args []string) error {
		info, err := describe(ctx, db, args[1:])
		if err != nil {
			return err
		}
		info.Branch = cmp.Or(a.branch, branch.MainName)
		if len(args) == 1 {
			if info.Disk, err = describeDisk(ctx, db); err != nil {
				a.stderr.say("warning: the disk was not measured: %v", err)
			}
		}
		if format == "table" {
			return a.printLines(info.lines())
		}
		object, err := json.Marshal(info)
		if err != nil {
			return err
		}
		return a.printLines([]string{string(object)})
	})
}

// printLines prints text that may quote stored names. JSON stays valid, since the escapes are its own.
func (a *app) printLines(lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.stdout, cell.Escape(line)); err != nil {
			return err
		}
	}
	return nil
}

// describe reports on the named tables, or on all.
func describe(ctx context.Context, db *freshet.DB, names []string) (info databaseInfo, err error) {
	stats := db.Stats()
	info = databaseInfo{Version: stats.Version, Format: stats.Format, Retention: stats.Retention.String(), Offsets: map[string]int64{}, Tables: []tableInfo{}}
	info.RetentionCap = stats.RetentionCap
	offsets, err := db.Offsets(ctx)
	if err != nil {
		return info, err
	}
	maps.Copy(info.Offsets, offsets)
	if len(names) == 0 {
		names = db.Tables()
	}
	for _, name := range names {
		opened, err := openTable(db, db.Table, name)
		if err != nil {
			return info, err
		}
		at := slices.IndexFunc(stats.Tables, func(t freshet.TableStats) bool { return t.Name == name })
		t, err := describeTable(ctx, opened, stats.Tables[at])
		if err != nil {
			return info, err
		}
		info.Tables = append(info.Tables, t)
	}
	return info, nil
}

func describeTable(ctx context.Context, opened table, stats freshet.TableStats) (tableInfo, error) {
	live, err := opened.Count(ctx, freshet.Query{})
	t := tableInfo{
		Name: stats.Name, LiveRows: live, DeadRows: stats.Rows - live, MemtableRows: stats.MemtableRows,
		Generations: stats.Generations, Bytes: stats.Bytes,
		Key: opened.spec.Key, OrderBy: opened.spec.OrderBy, Zstd: opened.spec.Zstd, Indexes: []indexInfo{},
	}
	if err == nil {
		t.rulesInfo, err = describeRules(opened.spec)
	}
	for _, f := range opened.spec.Schema.Fields() {
		t.Columns = append(t.Columns, columnInfo{f.Name, cell.TypeName(f)})
	}
	for _, x := range stats.Indexes {
		t.Indexes = append(t.Indexes, indexInfo{x.Index.Column(), x.Index.Kind(), string(x.Index.Metric()), x.Index.Language(), x.Covered, stats.Rows, x.Bytes, x.Partitions})
	}
	return t, err
}

func (d databaseInfo) lines() []string {
	lines := []string{
		fmt.Sprintf("branch %s, version %d, retention %s, %s", d.Branch, d.Version, d.Retention, plural(len(d.Tables), "table")),
		fmt.Sprintf("format %d", d.Format),
	}
	for _, source := range slices.Sorted(maps.Keys(d.Offsets)) {
		lines = append(lines, fmt.Sprintf("offset of %s: %d", source, d.Offsets[source]))
	}
	for _, t := range d.Tables {
		lines = append(append(lines, "", t.Name), t.lines()...)
	}
	if d.Disk != nil {
		lines = append(append(lines, ""), d.Disk.lines(d.RetentionCap)...)
	}
	return lines
}

func (t tableInfo) lines() (lines []string) {
	add := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-9s ", label)+fmt.Sprintf(format, args...))
	}
	compressed := ""
	if t.Zstd {
		compressed = " with zstd"
	}
	add("rows", "%s live, %s dead", cell.Thousands(t.LiveRows), cell.Thousands(t.DeadRows))
	add("stored", "%s of %s%s, and %s in the memtable", plural(t.Generations, "generation"), sizeText(t.Bytes), compressed, plural(t.MemtableRows, "row"))
	add("key", "%s", strings.Join(t.Key, ", "))
	if t.OrderBy != "" {
		add("order by", "%s", t.OrderBy)
	}
	label := "columns"
	for _, c := range t.Columns {
		add(label, "%s %s", c.Name, c.Type)
		label = ""
	}
	t.print(add)
	label = "indexes"
	for _, x := range t.Indexes {
		percent := int64(100)
		if x.Covered < x.Rows {
			percent = 100 * x.Covered / x.Rows
		}
		add(label, "%s %s, covers %s of %s (%d%%)", x.Column, strings.TrimSpace(x.Kind+" "+x.Metric+x.Language), cell.Thousands(x.Covered), plural(x.Rows, "row"), percent)
		size := sizeText(x.Bytes)
		if x.Partitions > 0 {
			size += " in " + plural(x.Partitions, "partition")
		}
		label = ""
		add(label, "  %s", size)
	}
	return lines
}
