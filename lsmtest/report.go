package lsmtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Report says what a check covered.
type Report struct {
	// Ran lists the engine's capabilities that were put to use, and Skipped
	// all others.
	Ran, Skipped []Capability
	// Histories and Steps count the random histories and their steps, and
	// Lengths the histories of each length.
	Histories, Steps int
	Lengths          map[int]int
	// Layouts counts reads by where the rows were: as an [Inspector] tells it,
	// or else as far as the steps show, without what the engine does unasked.
	Layouts map[string]int
	// Scenarios counts plays of a named scenario in one layout, and
	// SkippedScenarios names those that were left out, or need an absent capability.
	Scenarios        int
	SkippedScenarios []string
	// CrashPoints and FailPoints count the storage operations at which a sweep
	// crashed the engine, or failed the operation.
	CrashPoints, FailPoints int
	// ConcurrentCalls counts the calls checked for linearizability.
	ConcurrentCalls int
	// LargeHistories counts the histories at true size.
	LargeHistories int
	// Recall is the share of the true nearest rows that approximate searches found,
	// by kind of search.
	Recall map[string]float64
	// Weakened counts the times that less was checked than a script or the manual
	// states, by reason. The reasons are for people, and their words may change.
	Weakened map[string]int
}

func newReport() Report {
	return Report{Lengths: map[int]int{}, Layouts: map[string]int{}, Recall: map[string]float64{}, Weakened: map[string]int{}}
}

// String returns a summary of a few lines.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d histories of %d steps in all", r.Histories, r.Steps)
	if lengths := slices.Sorted(maps.Keys(r.Lengths)); len(lengths) > 0 {
		fmt.Fprintf(&b, " (%d to %d each)", lengths[0], lengths[len(lengths)-1])
	}
	fmt.Fprintf(&b, ", %d at true size, %d crash points, %d failed operations, %d concurrent calls\n",
		r.LargeHistories, r.CrashPoints, r.FailPoints, r.ConcurrentCalls)
	fmt.Fprintf(&b, "%d scenario runs; %d scenarios skipped\n", r.Scenarios, len(r.SkippedScenarios))
	fmt.Fprintf(&b, "ran: %v\nskipped: %v\n", r.Ran, r.Skipped)
	list(&b, "reads by layout", "%10d", r.Layouts)
	list(&b, "recall", "%10.3f", r.Recall)
	list(&b, "checked less than stated", "%10d", r.Weakened)
	return b.String()
}

func list[T any](b *strings.Builder, title, format string, figures map[string]T) {
	if len(figures) > 0 {
		fmt.Fprintf(b, "%s:\n", title)
	}
	for _, name := range sortedKeys(figures) {
		fmt.Fprintf(b, format+"  %s\n", figures[name], name)
	}
}

// A layout is where the steps so far have put the rows.
type layout struct {
	memtable, frozen      bool
	generations           int // 2 stands for any greater number
	compacted, compacting bool
	recovered             bool // from the log, by a restart
}

func (l *layout) after(s *step) {
	faulty := s.fault.At > 0
	if l.frozen && (faulty || s.thaws()) {
		l.frozen, l.generations = false, min(l.generations+1, 2)
	}
	if l.compacting && (faulty || s.verb.has(finishes)) {
		l.compacting, l.compacted = false, true
	}
	switch s.verb {
	case doWrite:
		l.memtable = true
	case doFreeze:
		l.frozen, l.memtable, l.recovered = l.memtable, false, false
	case doFlush, doCompact:
		if l.memtable {
			l.memtable, l.recovered, l.generations = false, false, min(l.generations+1, 2)
		}
		if s.verb == doCompact && l.generations > 0 {
			l.generations, l.compacted = 1, true
		}
	case doSpan:
		l.compacting = l.generations > 0 && s.held
		l.compacted = l.compacted || l.generations > 0 && !s.held
	case doReopen, doCrash, doTakeover, doContend, doBuffer:
		l.memtable, l.frozen, l.compacting = l.memtable || l.frozen, false, false
		l.recovered = l.memtable
	}
}

func (l layout) String() string {
	var parts line
	parts.addIf(l.memtable && !l.recovered, "memtable")
	parts.addIf(l.recovered, "recovered memtable")
	parts.addIf(l.frozen, "frozen memtable")
	parts.addIf(l.generations == 1, "one generation")
	parts.addIf(l.generations > 1, "several generations")
	parts.addIf(l.compacted && !l.compacting, "compacted")
	parts.addIf(l.compacting, "compaction held")
	parts.addIf(len(parts) == 0, "empty")
	return strings.Join(parts, ", ")
}
