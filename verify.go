package freshet

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/backup"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// Damage is an object that is missing, or not as it was written.
type Damage struct {
	Object string // its name in the store
	Reason string
}

// A VerifyReport says what [Verify] read and found.
type VerifyReport struct {
	Branches  int
	Manifests int   // the retained versions, and those of tags and forks
	Files     int   // that they refer to
	Bytes     int64 // of those files
	Records   int   // in the logs
	Damage    []Damage
}

// Verify reads all that a database keeps, on every branch: the retained manifests,
// tags, logs, and each file that they refer to, in full. It changes nothing, and
// may run beside a writer and a collector.
//
// If anything is damaged, the report lists it by name and the error matches
// [ErrCorrupt]. Any other error means that the check did not finish. It takes the
// options of [Open], none of which changes what it checks.
func Verify(ctx context.Context, st store.Store, opts ...Option) (VerifyReport, error) {
	if _, err := configFor(opts, st); err != nil {
		return VerifyReport{}, err
	}
	v, err := backup.Verify(ctx, st)
	report := VerifyReport{v.Branches, v.Manifests, v.Files, v.Bytes, v.Records, damageList(v.Damage)}
	return report, cmp.Or(err, v.Err())
}

// A Loss is something that [Salvage] could not copy.
type Loss struct {
	Object string // the damaged object that it was in, or needed
	Table  string // empty for log records, a manifest or a tag
	// Rows counts the rows that were live at the last flush. Their keys are
	// absent, unless an unflushed write has them.
	Rows int
	// Deletes counts the records of deleted keys. The keys stay deleted, but late
	// events for them are no longer held off.
	Deletes int
	Reason  string
}

// A SalvageReport says what [Salvage] copied and what it could not.
type SalvageReport struct {
	Version uint64 // of the source's manifest that was used
	Rows    int64  // flushed live rows that were copied
	Records int    // unflushed writes that were copied

	// Damage is what was met. Not all of it costs anything: an index is rebuilt.
	Damage []Damage
	// Lost is empty if the new database has all that the branch had.
	Lost []Loss

	// Offsets are those of the new database. If flushed rows are lost it has none,
	// so that its sources can be read again, and ClearedOffsets has what they were.
	Offsets, ClearedOffsets map[string]int64
}

// Salvage makes a new, writable database in dst from what is whole of one branch
// of src: "main", or that of [WithBranch]. It changes nothing in src, whose writer
// must be stopped. Losses are in the report, and are no error.
//
// Where the newest row of a key is lost from a generation, the key is lost: an
// older row never takes its place. Where the end of the log or the newest manifest
// is lost, the result is the branch as it was before. docs/operations.md has the cases.
func Salvage(ctx context.Context, src, dst store.Store, opts ...Option) (SalvageReport, error) {
	cfg, err := configFor(opts, src, dst)
	if err != nil {
		return SalvageReport{}, err
	}
	to := &catalog.Chain{Store: dst, Dir: manifest.Main, Now: time.Now}
	s, err := backup.Salvage(ctx, src, cfg.Branch, to, cmp.Or(cfg.Workers, runtime.GOMAXPROCS(0)))
	report := SalvageReport{s.Version, s.Rows, s.Records, damageList(s.Damage), nil, s.Offsets, s.ClearedOffsets}
	for _, l := range s.Lost {
		report.Lost = append(report.Lost, Loss(l))
	}
	return report, err
}

func configFor(opts []Option, stores ...store.Store) (cfg engine.Config, err error) {
	for _, st := range stores {
		if st == nil {
			return cfg, errs.Invalid("the store is nil")
		}
	}
	apply(&cfg, opts)
	return cfg, cfg.Err
}

func damageList(found []backup.Damage) (list []Damage) {
	for _, d := range found {
		list = append(list, Damage(d))
	}
	return list
}
