package lsmtest

import (
	"slices"
	"time"
)

// A Lifetime ends each row some time after the timestamp in one of its columns. NULL never
// expires, and the zero Lifetime is none.
//
// To every read and write, an expired row is one that was deleted with its own ordering value. A
// snapshot keeps the time at which it was taken. Tags, versions, followers and each side
// of a merge go by the present time, and by their own definitions. To a merge, a row that only
// another Lifetime has kept or ended is unchanged. But if both sides have lengthened it, a row that has outlived
// the old one is a conflict when the source lacks it and the target has it as it was.
type Lifetime struct {
	Column string        // a Timestamp column
	After  time.Duration // in whole seconds
}

// ClockStart returns the time at which the [Clock] of a new engine with [RowExpiry] stands. Since that
// clock may run up to a minute ahead of the kit's, a script should read no row in its last minute.
func ClockStart() time.Time { return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) }

func (l Lifetime) validate(t Table) error {
	c, _ := t.column(l.Column)
	ok := l == Lifetime{} || c.Type == Timestamp && l.After > 0 && l.After%time.Second == 0
	return require(ok, "rows cannot expire %v after column %q: it takes whole seconds and a timestamp", l.After, l.Column)
}

// after returns the model once d has passed.
func (m *Model) after(d time.Duration) *Model {
	later := new(*m)
	later.now += d
	if slices.ContainsFunc(m.tables, func(t modelTable) bool { return t.Lifetime != Lifetime{} }) {
		later = later.clone()
		later.expire()
	}
	return later
}

// at returns an earlier state as it reads at a later time.
func (m *Model) at(now time.Duration) *Model {
	if now <= m.now {
		return m
	}
	return m.after(now - m.now)
}

// expire deletes the rows whose time is up from m, which must be a clone that nothing has read yet.
func (m *Model) expire() {
	for _, t := range m.tables {
		if t.Lifetime == (Lifetime{}) {
			continue
		}
		for k, e := range t.entries {
			t.entries[k] = t.aged(e, m.now)
		}
	}
}

// aged returns e, or a delete if its row has expired.
func (t Table) aged(e entry, now time.Duration) entry {
	if born, ok := e.row[t.Lifetime.Column].(time.Time); ok && !born.Add(t.Lifetime.After).After(ClockStart().Add(now)) {
		return entry{key: e.key, order: e.order, written: now, expired: true}
	}
	return e
}
