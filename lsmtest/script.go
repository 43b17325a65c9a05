package lsmtest

import (
	"fmt"
	"strings"
)

// scriptVersion rises when the language gains something. Every release reads
// all earlier versions.
const scriptVersion = 1

// A Script is a history: tables, and the steps to take on them. It is immutable.
type Script struct {
	seed   uint64
	tables []Table
	steps  []step
}

// Len returns the number of steps.
func (s Script) Len() int { return len(s.steps) }

// String returns the text that [Parse] reads.
func (s Script) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "lsmtest %d", scriptVersion)
	if s.seed != 0 {
		fmt.Fprintf(&b, " seed %d", s.seed)
	}
	b.WriteByte('\n')
	for _, t := range s.tables {
		fmt.Fprintf(&b, "table %s (%s) key (%s)", t.Name, join(t.Columns, ", ", formatColumn), strings.Join(t.Key, ", "))
		if t.OrderBy != "" {
			fmt.Fprintf(&b, " order %s", t.OrderBy)
		}
		for _, ix := range t.Indexes {
			fmt.Fprintf(&b, " index %s %s", ix.Kind, ix.Column)
		}
		b.WriteByte('\n')
	}
	for i := range s.steps {
		fmt.Fprintln(&b, &s.steps[i])
	}
	return b.String()
}

func formatColumn(c Column) string {
	if c.Type == Vector {
		return fmt.Sprintf("%s %s %d", c.Name, c.Type, c.Dim)
	}
	return c.Name + " " + string(c.Type)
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
	l.addIf(s.verb != doWrite && s.verb != doSpan, s.verb)
	l.addIf(s.verb.has(named), s.name)
	switch s.verb {
	case doWrite, doStale:
		l.add(formatBatch(s.batch))
	case doReset:
		l.add(formatValue(s.name))
	case doAlter:
		l.add(formatAlteration(s.alter))
	case doSpan:
		l.add(doCompact, s.table, "last", s.n)
		l.addIf(s.skip > 0, "skip", s.skip)
		l.addIf(s.held, "held")
	case doMerge:
		l.addIf(s.prefer != Neither, "prefer", s.prefer)
	case doGet:
		l.add(s.table, s.key)
	case doSearch:
		l.add(s.table, s.column, formatValue(s.vector), "top", s.n)
	case doMatch:
		l.add(s.table, s.column, formatValue(s.text), "top", s.n)
	case doScan, doCount, doTake, doChanges:
		l.add(s.table)
	}
	l.addIf(s.where != nil, "where", s.where)
	l.addIf(s.verb == doScan && s.n > 0, "limit", s.n)
	l.addIf(s.at != "", "at", s.at)
	l.addIf(s.graph, "graph")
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

func formatRows(rows []Row) string {
	if len(rows) == 0 {
		return "none"
	}
	return join(rows, " ", Row.String)
}

func formatBatch(b Batch) string {
	var parts []string
	for _, op := range b.Ops {
		var l line
		l.add(op.Kind, op.Table)
		l.addIf(op.Padding > 0, "padded", op.Padding)
		l.addIf(len(op.Rows) > 0, formatRows(op.Rows))
		l.addIf(op.Where != nil, "where", op.Where)
		parts = append(parts, l.String())
	}
	for _, a := range b.Advances {
		parts = append(parts, fmt.Sprintf("advance %q %d %d", a.Source, a.From, a.To))
	}
	return strings.Join(parts, "; ")
}

func formatAlteration(a Alteration) string {
	var l line
	l.add(a.Table, a.Kind)
	switch a.Kind {
	case AddColumn:
		l.add(formatColumn(a.Column))
	case AddIndex, DropIndex:
		l.add(a.Index.Kind, a.Index.Column)
	default:
		l.add(a.Column.Name)
		l.addIf(a.Kind == RenameColumn, a.NewName)
	}
	return l.String()
}
