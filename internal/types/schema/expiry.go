package schema

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// An Expiry ends the life of each row some time after the timestamp in one of its columns.
// The zero Expiry is none.
type Expiry struct {
	Field uint32        `json:"field"` // a Field's ID
	After time.Duration `json:"after_ns"`
}

// An ExpirySpec asks for an expiry.
type ExpirySpec struct {
	Column string
	After  time.Duration
}

// A Cutoff is an expiry at one moment: the rows whose value in a column is at most Ticks have
// expired. The zero Cutoff is none.
type Cutoff struct {
	Field uint32
	Ticks int64
}

// SetExpiry changes when rows expire.
func SetExpiry(spec ExpirySpec) Change {
	return Change{func(t *Table) error { return t.setExpiry(spec) }}
}

func (t *Table) setExpiry(spec ExpirySpec) error {
	if t.Expiry = (Expiry{}); spec == (ExpirySpec{}) {
		return nil
	}
	i, err := t.find(spec.Column)
	if err != nil {
		return fmt.Errorf("expiry: %w", err)
	}
	t.Expiry = Expiry{t.Fields[i].ID, spec.After}
	return nil
}

func (t *Table) sealExpiry() error {
	switch i, ok := t.byID[t.Expiry.Field]; {
	case t.Expiry == Expiry{}:
		return nil
	case !ok:
		return errors.New("rows expire by a column that is not there; remove the expiry along with it")
	case t.Fields[i].Type.ID() != arrow.TIMESTAMP:
		return fmt.Errorf("rows cannot expire by column %q, which is %s and not a timestamp", t.Fields[i].Name, t.Fields[i].Type)
	case t.Expiry.After < 0:
		return fmt.Errorf("rows cannot expire after a negative time (%v)", t.Expiry.After)
	default:
		return nil
	}
}

// ExpiresBy returns the position of the column by which rows expire, or -1.
func (t *Table) ExpiresBy() int {
	if t.Expiry.Field == 0 {
		return -1
	}
	return t.byID[t.Expiry.Field]
}

func (t *Table) expirySpec() ExpirySpec {
	if col := t.ExpiresBy(); col >= 0 {
		return ExpirySpec{t.Fields[col].Name, t.Expiry.After}
	}
	return ExpirySpec{}
}

// Cutoff returns the table's expiry at a moment.
func (t *Table) Cutoff(now time.Time) Cutoff {
	col := t.ExpiresBy()
	if col < 0 {
		return Cutoff{}
	}
	last, unit := now.Add(-t.Expiry.After), tick(t.Fields[col].Type)
	return Cutoff{t.Expiry.Field, last.Unix()*(int64(time.Second)/unit) + int64(last.Nanosecond())/unit}
}

// Covers reports whether a row of the cutoff's column has expired.
func (c Cutoff) Covers(values arrow.ArrayData, row int) bool {
	return column.CountNulls(values, row, row+1) == 0 && column.Rank(values, row) <= c.Ticks
}
