package freshettest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

// An Ingest is a job of yours that fills a database, for [SweepIngest].
type Ingest struct {
	// Run does what your process does once it has opened the database: it finds out
	// where it was, takes the rest of its input, and returns. Its context ends at a
	// crash, and it is called again after one. It need not close db.
	Run func(ctx context.Context, db *freshet.DB) error
	// Reset, if set, is called before each new database. It puts back whatever else
	// outlives a crash, such as what a broker has had acknowledged.
	Reset func()

	// Open are the options that your process opens the database with.
	Open []freshet.Option
	// Options choose the storage. With Tiny, an input of over 4 KiB also meets flushes,
	// or of 1 KiB with Background. Those that shape a table have no effect, since Run
	// makes the tables.
	Options Options
	// Ignore names columns whose values may differ from run to run, such as the
	// time of arrival.
	Ignore []string
	// Seed picks what each loss of power keeps of the data that was not synced.
	Seed uint64
}

// SweepIngest checks that a job ends with the same database wherever it crashes.
//
// It runs the job undisturbed, from opening a new database to closing it. Then, for
// each storage operation of that, it runs the job twice more: the power fails just
// before the operation, or the process is killed just after it. Each time it restarts
// the job, lets it finish, and compares the tables, their definitions, their rows and
// the offsets with those of the undisturbed run.
//
// It returns the number of crashes, and an error that names the first one after
// which something differed, and what. The time grows with the square of the job's
// length, so give it a few batches. Where operations run at the same time, as with
// Options.Background, their order differs between runs, and a sweep may miss some.
func SweepIngest(ctx context.Context, job Ingest) (crashes int, err error) {
	if job.Run == nil {
		return 0, errors.New("freshettest: the ingest job has no Run")
	}
	want, err := job.undisturbed(ctx)
	if err != nil {
		return 0, fmt.Errorf("freshettest: without a crash: %w", err)
	}
	for n := 1; ; n++ {
		for _, after := range []bool{false, true} {
			struck, err := job.crashAt(ctx, n, after, want)
			if err != nil {
				return crashes, fmt.Errorf("freshettest: %w", err)
			}
			if !struck {
				return crashes, nil
			}
			crashes++
		}
	}
}

// undisturbed returns what the job stores. It runs the job twice, so that what differs
// by itself is not blamed on a crash.
func (job Ingest) undisturbed(ctx context.Context) (*contents, error) {
	first, err := job.finish(ctx, job.begin(0))
	if err != nil {
		return nil, err
	}
	if len(first.tables) == 0 {
		return nil, errors.New("the job has made no table, so there is nothing to compare")
	}
	if err := first.checkIgnored(job.Ignore); err != nil {
		return nil, err
	}
	second, err := job.finish(ctx, job.begin(0))
	if err == nil {
		err = second.compare(first, job.Ignore)
	}
	if err != nil {
		return nil, fmt.Errorf("a second run differs from the first (see Ingest.Reset and Ingest.Ignore): %w", err)
	}
	return first, nil
}

// crashAt crashes the job before or after its nth operation, and checks how it ends.
// It reports false if the job has fewer operations.
func (job Ingest) crashAt(ctx context.Context, n int, after bool, want *contents) (struck bool, err error) {
	s := job.begin(n)
	crash := s.Inject(Fault{Effect: Crash, Nth: n, After: after})
	err = job.runUntil(ctx, s, crash)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if !crash.Fired() {
		if err != nil {
			err = fmt.Errorf("without a crash, in a later run: %w", err)
		}
		return false, err
	}
	s.restart(after)
	got, err := job.finish(ctx, s)
	if err == nil {
		err = got.compare(want, job.Ignore)
	}
	if err != nil {
		when := map[bool]string{false: "before", true: "after"}[after]
		return true, fmt.Errorf("with a crash just %s storage operation %d (%s), and a restart: %w", when, n, fault.Target(crash), err)
	}
	return true, nil
}

// begin returns empty storage, for a job that starts from the beginning.
func (job Ingest) begin(trial int) *storage {
	if job.Reset != nil {
		job.Reset()
	}
	return newStorage(job.Options.ObjectStore, rand.New(rand.NewPCG(job.Seed, uint64(trial))))
}

// runUntil is run for a process that dies at a crash. What it does from then on, be
// it to panic over an error, is the work of a process that is no longer there.
func (job Ingest) runUntil(ctx context.Context, s *storage, crash *Injection) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-crash.Reached():
			cancel()
		case <-ctx.Done():
		}
	}()
	defer func() {
		if s.Crashed() {
			_ = recover()
		}
	}()
	return job.run(ctx, s)
}

// run is the life of one process.
func (job Ingest) run(ctx context.Context, s *storage) (err error) {
	db, err := freshet.OpenStore(ctx, s.store, job.options(s, freshet.WithTakeover())...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := job.Run(ctx, db); err != nil {
		return fmt.Errorf("the job failed: %w", err)
	}
	return nil
}

// finish runs the job to its end, and returns what the next process finds.
func (job Ingest) finish(ctx context.Context, s *storage) (*contents, error) {
	if err := job.run(ctx, s); err != nil {
		return nil, err
	}
	db, err := freshet.OpenStore(ctx, s.store, job.options(s, freshet.WithReadOnly())...)
	if err != nil {
		return nil, err
	}
	found, err := contentsOf(ctx, db)
	return found, errors.Join(err, db.Close())
}

// options leave out the version hint. It is written in the background, so it would give
// the job's operations other numbers in each run, and a sweep would pass some by.
func (job Ingest) options(s *storage, last freshet.Option) []freshet.Option {
	first := []freshet.Option{job.Options.configure, s.clock.configure, freshet.WithoutVersionHint()}
	return slices.Concat(first, job.Open, []freshet.Option{last})
}
