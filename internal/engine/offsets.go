package engine

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/record"
)

const maxSourceBytes = 1024

// An Advance moves the offset of a source, or with Reset forgets it.
type Advance struct {
	Source   string
	From, To int64
	Reset    bool
}

// An OffsetError says that a batch does not follow on from the stored offsets.
type OffsetError struct {
	// Stored has the stored offset of each source of the batch that has one.
	Stored map[string]int64
	cause  string
}

func (e *OffsetError) Error() string {
	return fmt.Sprintf("%s; nothing was written (stored offsets: %v)", e.cause, e.Stored)
}

// Unwrap returns errs.ErrConflict.
func (e *OffsetError) Unwrap() error { return errs.ErrConflict }

func checkAdvances(advances []Advance) error {
	for _, a := range advances {
		// Names with control characters are the engine's own.
		if a.Source == "" || len(a.Source) > maxSourceBytes || !utf8.ValidString(a.Source) || strings.ContainsFunc(a.Source, unicode.IsControl) {
			return errs.Invalid("%.80q cannot name a source: use 1 to %d bytes of text without control characters", a.Source, maxSourceBytes)
		}
		if a.To < a.From {
			return errs.Invalid("source %q cannot advance backwards, from %d to %d; reset it instead", a.Source, a.From, a.To)
		}
	}
	return nil
}

// joinAdvance appends an advance to a list, as part of the last of its source if it follows on from that.
func joinAdvance(advances []Advance, a Advance) []Advance {
	for i, last := range slices.Backward(advances) {
		if last.Source != a.Source {
			continue
		}
		if last.Reset || a.Reset || last.To != a.From {
			break
		}
		advances[i].To = a.To
		return advances
	}
	return append(advances, a)
}

// advance returns the changes that a batch makes to the stored offsets, or says
// that it is a duplicate.
func advance(stored map[string]int64, advances []Advance) (offsets []record.Offset, duplicate bool, err error) {
	conflict := func(format string, args ...any) error {
		err := &OffsetError{Stored: map[string]int64{}, cause: fmt.Sprintf(format, args...)}
		for _, a := range advances {
			if at, ok := stored[a.Source]; ok {
				err.Stored[a.Source] = at
			}
		}
		return err
	}
	var idle bool
	var repeated string
	for _, a := range advances {
		at, known := stored[a.Source]
		for _, earlier := range offsets {
			if earlier.Source == a.Source {
				at, known = earlier.Value, !earlier.Clear
			}
		}
		switch {
		case a.Reset:
			offsets = append(offsets, record.Offset{Source: a.Source, Clear: true})
		case known && a.From == at && a.To == at: // neither new nor repeated, so it goes with either
			idle = true
		case known && a.To <= at:
			repeated = a.Source
		case !known || a.From == at:
			offsets = append(offsets, record.Offset{Source: a.Source, Value: a.To})
		case a.From > at:
			return nil, false, conflict("source %q is at %d, so a batch from %d leaves a gap", a.Source, at, a.From)
		default:
			return nil, false, conflict("source %q is at %d, which a batch from %d to %d overlaps", a.Source, at, a.From, a.To)
		}
	}
	if repeated != "" && len(offsets) > 0 {
		return nil, false, conflict("the batch is a duplicate for source %q and new for %q", repeated, offsets[0].Source)
	}
	return offsets, len(offsets) == 0 && (idle || repeated != ""), nil
}
