package lsmtest

import (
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
	// Since the cursor: the names that columns gave up, and whether one is in use again.
	freed  []string
	reused bool
}

func (r *runner) checkFeed(name string, t modelTable) *Failure {
	at := place{r.world.name, t.Name, name}
	if r.copies[at] == nil {
		r.copies[at] = &feedCopy{rows: map[string]Row{}}
	}
	c := r.copies[at]
	ops, next, err := r.engine.(Feeder).Changes(r.ctx, t.Name, c.cursor)
	if errors.Is(err, ErrExpired) && c.cursor != "" {
		if f := r.checkExpiry(err, c.taken, t.KeepDeletes); f != nil && !c.reused {
			return f
		}
		r.weakened["a cursor had expired, so its copy was made again from nothing"]++
		delete(r.copies, at)
		return r.checkFeed(name, t)
	}
	if err != nil {
		return failed(err)
	}
	c.cursor, c.taken, c.freed, c.reused = next, r.world.model.now, nil, false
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

func (r *runner) alterCopies(a Alteration) {
	for at, c := range r.copies {
		if at.branch == r.world.name && at.table == a.Table {
			c.alter(a)
		}
	}
}

func (c *feedCopy) alter(a Alteration) {
	for k, row := range c.rows {
		c.rows[k] = a.applyTo(row)
	}
	switch a.Kind {
	case AddColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.Column.Name)
	case RenameColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.NewName)
		fallthrough
	case DropColumn:
		c.freed = append(c.freed, a.Column.Name)
	}
}
