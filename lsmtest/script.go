package lsmtest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// scriptVersion rises when the language gains something. Every release reads
// all earlier versions.
const scriptVersion = 2

// A Script is a history: tables, and the steps to take on them. It is immutable.
type Script struct {
	seed   uint64
	tables []Table
	steps  []step
}

// Len returns the number of steps.
func (s Script) Len() int { return len(s.steps) }

// Tables returns the definitions that the script starts with.
func (s Script) Tables() []Table {
	tables := make([]Table, len(s.tables))
	for i, t := range s.tables {
		tables[i] = t.clone()
	}
	return tables
}

// rows returns the number of rows that the script writes.
func (s Script) rows() (n int) {
	for i := range s.steps {
		for _, op := range s.steps[i].batch.Ops {
			n += len(op.Rows)
		}
	}
	return n
}

// String returns the text that [Parse] reads, in the oldest version that can say it.
func (s Script) String() string {
	var lines []string
	for _, t := range s.tables {
		lines = append(lines, "table "+formatTable(t))
	}
	for i := range s.steps {
		lines = append(lines, s.steps[i].String())
	}
	in := func(version int) string {
		header := line{"lsmtest", strconv.Itoa(version)}
		header.addIf(s.seed != 0, "seed", s.seed)
		return strings.Join(slices.Concat([]string{header.String()}, lines, []string{""}), "\n")
	}
	// The parser is what knows each version.
	if _, err := Parse(in(1)); err == nil && !slices.ContainsFunc(lines, splitsDifferently) {
		return in(1)
	}
	return in(scriptVersion)
}

func formatTable(t Table) string {
	var l line
	l.add(formatName(t.Name), "("+join(t.Columns, ", ", formatColumn)+")", "key", formatNames(t.Key))
	l.addIf(t.OrderBy != "", "order", formatName(t.OrderBy))
	l.addIf(t.KeepDeletes > 0, "keep", formatDuration(t.KeepDeletes))
	l.addIf(t.Lifetime != Lifetime{}, "expire", formatLifetime(t.Lifetime))
	for _, ix := range t.Indexes {
		l.add("index", formatIndex(ix))
	}
	return l.String()
}

func formatColumn(c Column) string {
	l := line{formatName(c.Name), c.typeName()}
	l.addIf(c.NotNull, "not null")
	l.addIf(c.Default != nil, "default", formatValue(c.Default))
	return l.String()
}

func formatLifetime(l Lifetime) string {
	if l == (Lifetime{}) {
		return "never"
	}
	return formatName(l.Column) + " after " + formatDuration(l.After)
}

func formatIndex(ix Index) string {
	l := line{string(ix.Kind), formatName(ix.Column)}
	l.addIf(ix.Metric != MetricL2, ix.Metric)
	return l.String()
}

// formatName quotes a name that would be read as something else.
func formatName(name string) string {
	if !isName(name) || name == "not" {
		return strconv.Quote(name)
	}
	return name
}

func formatNames(names []string) string { return "(" + join(names, ", ", formatName) + ")" }

func formatDuration(d time.Duration) string {
	switch {
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

// A line collects the words of a step.
type line []string

func (l *line) add(parts ...any) {
	for _, p := range parts {
		*l = append(*l, fmt.Sprint(p))
	}
}

func (l *line) addIf(cond bool, parts ...any) {
	if cond {
		l.add(parts...)
	}
}

func (l line) String() string { return strings.Join(l, " ") }

func (s *step) String() string {
	var l line
	l.addIf(s.fault.At > 0 && s.fault.Crash, "crash at", s.fault.At, "during")
	l.addIf(s.fault.At > 0 && !s.fault.Crash, "fail at", s.fault.At, "during")
	if s.source != "" {
		l.add(s.source)
		return l.String()
	}
	l.addIf(s.follower, doCatchUp)
	l.addIf(s.verb != doWrite && s.verb != doSpan, s.verb)
	l.addIf(s.verb.has(named), formatName(s.name))
	table, column := formatName(s.table), formatName(s.column)
	switch s.verb {
	case doWrite, doStale:
		l.add(formatBatch(s.batch))
	case doContend:
		l.add("at", s.n, formatBatch(s.batch))
	case doReset:
		l.add(formatValue(s.name))
	case doAlter:
		l.add(formatAlteration(s.alter))
	case doCreate:
		l.add(formatTable(s.def))
	case doSpan:
		l.add(doCompact, table, "last", s.n)
		l.addIf(s.skip > 0, "skip", s.skip)
		l.addIf(s.held, "held")
	case doWait:
		l.add(formatDuration(s.wait))
	case doMerge:
		l.addIf(s.reach != rowsOnly, s.reach)
		l.addIf(s.prefer != Neither, "prefer", s.prefer)
	case doGet:
		l.add(table, s.key)
	case doSearch:
		l.add(table, column, formatValue(s.vector), "top", s.n)
	case doMatch, doPhrase:
		l.add(table, column, formatValue(s.text), "top", s.n)
	case doHybrid:
		l.add(table, column, formatValue(s.text), formatName(s.beside), formatValue(s.vector), "top", s.n)
	case doSort, doPage:
		l.add(table, "by", formatOrder(s.order))
	case doAggregate:
		l.add(table, formatMeasures(s.measures))
		l.addIf(len(s.by) > 0, "by", formatNames(s.by))
	case doScan, doCount, doTake, doChanges, doDrop:
		l.add(table)
	}
	l.addIf(s.selected != nil, "select", formatNames(s.selected.Names()))
	l.addIf(s.where != nil, "where", s.where)
	l.addIf((s.verb == doScan || s.verb == doNext || s.order != nil) && s.n > 0, "limit", s.n)
	l.addIf(s.at != "", "at", formatName(s.at))
	l.addIf(s.graph, "graph")
	l.addIf(s.finds > 0, "finds", s.finds)
	switch {
	case s.want == nil:
	case s.want.conflict:
		l.add("=> conflict")
	case s.verb == doCount:
		l.add("=>", s.want.count)
	default:
		l.add("=>", formatRows(s.want.rows))
	}
	return l.String()
}

func formatBatch(b Batch) string {
	var parts []string
	for _, op := range b.Ops {
		parts = append(parts, formatOp(op))
	}
	if len(b.Ops) > 0 && b.Ops[0].Kind.defines() {
		parts[0] = "batch " + parts[0]
	}
	for _, a := range b.Advances {
		parts = append(parts, fmt.Sprintf("advance %q %d %d", a.Source, a.From, a.To))
	}
	return strings.Join(parts, "; ")
}

func formatOp(op Op) string {
	if op.Kind.defines() {
		return new(op.alone()).String()
	}
	var l line
	l.add(op.Kind, formatName(op.Table))
	l.addIf(op.Padding > 0, "padded", op.Padding)
	l.addIf(op.Key != nil, op.Key)
	l.addIf(op.Key != nil && len(op.Rows) > 0, "to")
	l.addIf(len(op.Rows) > 0, formatRows(op.Rows))
	l.addIf(op.Where != nil, "where", op.Where)
	return l.String()
}

func formatAlteration(a Alteration) string {
	var l line
	l.add(formatName(a.Table), a.Kind)
	switch a.Kind {
	case AddColumn:
		l.add(formatColumn(a.Column))
	case AddIndex, DropIndex:
		l.add(formatIndex(a.Index))
	case RenameTable:
		l.add(formatName(a.NewName))
	case SetLifetime:
		l.add(formatLifetime(a.Lifetime))
	default:
		l.add(formatName(a.Column.Name))
		l.addIf(a.Kind == SetDefault, formatValue(a.Column.Default))
		l.addIf(a.Kind == RenameColumn, formatName(a.NewName))
	}
	return l.String()
}
