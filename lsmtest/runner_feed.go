package lsmtest

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

// A feedCopy is a table rebuilt from its change feed.
type feedCopy struct {
	cursor string
	taken  time.Duration // when the cursor was given
	rows   map[string]Row
	table  any               // its id, at the cursor
	names  map[string]string // of its columns then, and now; "" if dropped
	aging  string            // the column of its Lifetime then, if any
	// Since the cursor: the names that columns gave up, and whether one is in use again.
	freed  []string
	reused bool
	filled []string // the columns added with a default since the cursor, by their names now; "" if dropped
}

func (r *runner) checkFeed(name string, t modelTable) *Failure {
	at := place{r.world.name, t.Name, name}
	if r.copies[at] == nil {
		r.copies[at] = &feedCopy{rows: map[string]Row{}}
	}
	c := r.copies[at]
	ops, next, err := r.engine.(Feeder).Changes(r.ctx, t.Name, c.cursor)
	if errors.Is(err, ErrExpired) && c.cursor != "" {
		if f := r.checkExpiry(err, c.taken, t.KeepDeletes); f != nil && !c.outdated(t) {
			return f
		}
		r.weakened["a cursor had expired, so its copy was made again from nothing"]++
		delete(r.copies, at)
		return r.checkFeed(name, t)
	}
	if err != nil {
		return failed(err)
	}
	if r.caps[StrictFeed] {
		if f := cmp.Or(c.checkNames(t), t.checkNet(ops)); f != nil {
			return f
		}
	}
	*c = feedCopy{cursor: next, taken: r.world.model.now, rows: c.rows, table: t.id, names: map[string]string{}, aging: t.Lifetime.Column}
	for _, column := range t.Columns {
		c.names[column.Name] = column.Name
	}
	for _, op := range ops {
		switch op.Kind {
		case OpTruncate:
			clear(c.rows)
		case OpUpsert:
			for _, row := range op.Rows {
				c.rows[t.KeyOf(row)] = row
			}
		case OpDelete:
			for _, row := range op.Rows {
				delete(c.rows, t.KeyOf(row))
			}
		default:
			return broke(ruleFeed, "the feed holds a %q operation", op.Kind)
		}
	}
	return r.world.model.checkScan(Query{Table: t.Name}, slices.Collect(maps.Values(c.rows))).under(ruleFeed)
}

// outdated reports whether the table has changed in a way that lets any engine refuse the cursor.
func (c *feedCopy) outdated(t modelTable) bool {
	return c.table != t.id || c.reused || c.filled != nil || c.aging != "" && c.names[c.aging] == ""
}

// checkNames judges a cursor that was accepted.
func (c *feedCopy) checkNames(t modelTable) *Failure {
	for _, column := range t.Columns {
		if now, was := c.names[column.Name]; was && now != column.Name && c.table == t.id {
			return broke(ruleFeed, "the cursor was accepted, though the name %q has gone to another column since", column.Name)
		}
		if slices.Contains(c.filled, column.Name) && c.table == t.id {
			return broke(ruleFeed, "the cursor was accepted, though column %q has been added with a default since", column.Name)
		}
	}
	return nil
}

// checkNet requires that a feed has each key once, and its deletes as they were written.
func (t modelTable) checkNet(ops []Op) *Failure {
	seen := map[string]bool{}
	for _, op := range ops {
		for _, row := range op.Rows {
			k := t.KeyOf(row)
			e := t.entries[k]
			switch {
			case seen[k]:
				return broke(ruleFeed, "the feed has the key of %v twice", row)
			case op.Kind == OpDelete && e.order != nil && !sameValue(e.order, row[t.OrderBy]):
				return broke(ruleFeed, "the feed deletes %v, want %s=%s", row, t.OrderBy, formatValue(e.order))
			}
			seen[k] = true
		}
	}
	return nil
}

// checkExpiry judges the expiry of a cursor, version or follower that was last up to
// date at the time since, and must last for at least keep.
func (r *runner) checkExpiry(err error, since, keep time.Duration) *Failure {
	switch {
	case r.caps[Time]:
		keep = max(keep, r.engine.(Clock).Retention())
	case r.caps[Expiry]:
		return nil
	default:
		return failed(err)
	}
	if age := r.world.model.now - since; age < keep {
		return broke(ruleRetention, "it must last for %v, but after %v: %v", keep, age, err)
	}
	return nil
}

// alterCopies gives the branch's copies the alterations that next adds, and their tables' new names.
func (r *runner) alterCopies(next *Model) {
	moved := map[place]*feedCopy{}
	for at, c := range r.copies {
		was, t := r.world.model.withID(c.table), next.withID(c.table)
		if at.branch != r.world.name || !related(was, t) {
			continue
		}
		for _, a := range t.alters[len(was.alters):] {
			c.alter(a)
		}
		if t.Name != at.table {
			delete(r.copies, at)
			moved[place{at.branch, t.Name, at.cursor}] = c
		}
	}
	maps.Copy(r.copies, moved)
}

func (c *feedCopy) alter(a Alteration) {
	for k, row := range c.rows {
		c.rows[k] = a.applyTo(row)
	}
	switch a.Kind {
	case AddColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.Column.Name)
		if a.Column.Default != nil {
			c.filled = append(c.filled, a.Column.Name)
		}
	case RenameColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.NewName)
		fallthrough
	case DropColumn:
		c.freed = append(c.freed, a.Column.Name)
		if at := slices.Index(c.filled, a.Column.Name); at >= 0 {
			c.filled[at] = a.NewName
		}
		for was, now := range c.names {
			if now == a.Column.Name {
				c.names[was] = a.NewName
			}
		}
	}
}
