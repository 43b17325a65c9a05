package delta

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// This file has what a table's protocol and properties ask of its writers.

// The features that writer version 2 stands for.
const (
	featureAppendOnly = "appendOnly"
	featureInvariants = "invariants"
)

// CheckWritable refuses a table whose writers must do more than this package does.
// That goes for deleting its old files too.
func (s *Snapshot) CheckWritable() error {
	if v := s.Protocol.MinWriterVersion; v > 2 && v != 7 {
		return lacking("writer version %d", v)
	}
	for _, feature := range s.Protocol.WriterFeatures {
		switch feature {
		case featureDeletionVectors, featureTimestampNTZ, featureVacuumCheck, featureAppendOnly, featureInvariants:
		default:
			return lacking("the writer feature %q", feature)
		}
	}
	// Quotes within a JSON string are escaped, so this matches only a key.
	if strings.Contains(s.Metadata.SchemaString, `"delta.invariants":`) {
		return lacking("writers that enforce its column invariants")
	}
	if len(s.Metadata.PartitionColumns) > 0 {
		return lacking("writers that partition it")
	}
	return nil
}

// CheckActions refuses to take rows out of a table that is append-only.
func (s *Snapshot) CheckActions(actions []Action) error {
	removesRows := func(a Action) bool { return a.Remove != nil && a.Remove.DataChange }
	if s.Metadata.Says("delta.appendOnly", true) && slices.ContainsFunc(actions, removesRows) {
		return errs.New(errs.ErrConflict, "the Delta table has delta.appendOnly set, and files would have to leave it; unset that property")
	}
	return nil
}

// Raise returns the least protocol that has all of p, which may be nil, and all of
// need. A feature is never taken back: readers of older versions depend on it.
func (p *Protocol) Raise(need *Protocol) *Protocol {
	if p == nil {
		return need
	}
	raised := &Protocol{
		MinReaderVersion: max(p.MinReaderVersion, need.MinReaderVersion),
		MinWriterVersion: max(p.MinWriterVersion, need.MinWriterVersion),
		ReaderFeatures:   union(p.ReaderFeatures, need.ReaderFeatures),
		WriterFeatures:   union(p.WriterFeatures, need.WriterFeatures),
	}
	if p.MinWriterVersion == 2 && raised.MinWriterVersion == 7 {
		raised.WriterFeatures = union([]string{featureAppendOnly, featureInvariants}, raised.WriterFeatures)
	}
	return raised
}

func union(a, b []string) []string {
	all := slices.Clone(a)
	for _, name := range b {
		if !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	return all
}

func (m *Metadata) property(name string) string {
	if m == nil { // the table is yet to be made
		return ""
	}
	return m.Configuration[name]
}

// Says reports whether a property is set, and to the given value.
func (m *Metadata) Says(name string, value bool) bool {
	return strings.EqualFold(m.property(name), strconv.FormatBool(value))
}

// CheckpointInterval returns the number of versions from one checkpoint to the next.
func (m *Metadata) CheckpointInterval() int64 {
	if n, err := strconv.ParseInt(m.property("delta.checkpointInterval"), 10, 64); err == nil && n > 0 {
		return n
	}
	return 10
}

const day = 24 * time.Hour

// fileRetention returns how long a removed file stays. The table's property is the
// least that its readers count on, so a period that is asked for can only add to it.
func (m *Metadata) fileRetention(asked time.Duration) (time.Duration, error) {
	least, err := m.period("delta.deletedFileRetentionDuration", cmp.Or(asked, 7*day))
	return max(least, asked), err
}

var units = map[string]time.Duration{
	"nanosecond": time.Nanosecond, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day,
}

// period reads a property such as "interval 1 week" or "2 days 12 hours".
func (m *Metadata) period(name string, unset time.Duration) (time.Duration, error) {
	text := m.property(name)
	if text == "" {
		return unset, nil
	}
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval"))
	invalid := errs.Invalid(`the Delta table's %s is %q, and not a period such as "interval 7 days"`, name, text)
	if len(words) == 0 || len(words)%2 != 0 {
		return 0, invalid
	}
	var total time.Duration
	for pair := range slices.Chunk(words, 2) {
		n, err := strconv.ParseInt(pair[0], 10, 64)
		unit := units[strings.TrimSuffix(pair[1], "s")]
		if err != nil || n < 0 || unit == 0 {
			return 0, invalid
		}
		total += min(time.Duration(n), (math.MaxInt64-total)/unit) * unit // at most 292 years
	}
	return total, nil
}
