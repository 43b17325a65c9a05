package freshettest_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

var pages = []string{"/", "/shoes", "/"}

// A consumer is the steps that the jobs below put together. Each panics on an error,
// as a program may that would rather die than go on.
type consumer struct {
	db    *freshet.DB
	table *freshet.Table
	// acked is how many events the broker will not deliver again.
	acked *int
}

func or[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// jobOf returns a job that runs consume with the table of visits.
func jobOf(consume func(context.Context, consumer), open ...freshet.Option) freshettest.Ingest {
	acked := new(int)
	return freshettest.Ingest{Open: open, Reset: func() { *acked = 0 }, Run: func(ctx context.Context, db *freshet.DB) error {
		spec := freshet.TableSpec{Schema: or(freshet.SchemaOf[Visits]()), Key: []string{"page"}}
		consume(ctx, consumer{db, or(db.EnsureTable(ctx, "visits", spec)), acked})
		return nil
	}}
}

func (c consumer) set(ctx context.Context, page string, count int) {
	or(0, freshet.UpsertStructs(ctx, c.table, []Visits{{page, int64(count)}}))
}

func (c consumer) increment(ctx context.Context, page string) {
	row, found, err := c.table.Get(ctx, page)
	count := int64(0)
	if or(found, err) {
		count = row.Value("count").(int64)
	}
	c.set(ctx, page, int(count)+1)
}

func (c consumer) offset(ctx context.Context) int { return int(or(c.db.Offsets(ctx))["events"]) }

func (c consumer) advance(ctx context.Context, from int) {
	var b freshet.Batch
	b.Advance("events", int64(from), int64(from)+1)
	or(c.db.Write(ctx, &b))
}

// isNew reports whether this is the first process to get this far, and notes that one has.
func (c consumer) isNew() bool {
	*c.acked++
	return *c.acked == 1
}

func acknowledging(sync bool) freshettest.Ingest {
	return jobOf(func(ctx context.Context, c consumer) {
		for ; *c.acked < len(pages); *c.acked++ {
			c.set(ctx, pages[*c.acked], *c.acked)
			if sync {
				or(0, c.db.Sync(ctx))
			}
		}
	}, freshet.WithBufferedWrites(time.Hour))
}

// onBothStorages runs a test in a bubble, which fails if a goroutine is left in it.
func onBothStorages(t *testing.T, name string, job freshettest.Ingest, test func(t *testing.T, crashes int, err error)) {
	for _, job.Options.ObjectStore = range []bool{false, true} {
		t.Run(fmt.Sprintf("%s/objects=%t", name, job.Options.ObjectStore), func(t *testing.T) {
			if !job.Options.ObjectStore && !inFull(freshettest.Options{}) {
				t.Skip("too slow under the race detector")
			}
			synctest.Test(t, func(t *testing.T) {
				crashes, err := freshettest.SweepIngest(t.Context(), job)
				test(t, crashes, err)
			})
		})
	}
}

func TestARightIngestSurvivesEveryCrash(t *testing.T) {
	counting := freshettest.Ingest{
		Options: freshettest.Options{Tiny: true, Background: true},
		Run: func(ctx context.Context, db *freshet.DB) error {
			return errors.Join(countVisits(ctx, db, pages[:2]), db.Flush(ctx), countVisits(ctx, db, pages))
		},
	}
	stamp := 0
	stamping := jobOf(func(ctx context.Context, c consumer) { stamp++; c.set(ctx, "/", stamp) })
	stamping.Ignore = []string{"count"}
	retrying := jobOf(func(ctx context.Context, c consumer) {
		for freshet.UpsertStructs(context.WithoutCancel(ctx), c.table, []Visits{{"/", 1}}) != nil {
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
		}
	})
	for name, job := range map[string]freshettest.Ingest{
		"offset with the rows": counting, "sync before the acknowledgement": acknowledging(true),
		"an ignored column": stamping, "retries until it is told to stop": retrying,
	} {
		onBothStorages(t, name, job, func(t *testing.T, crashes int, err error) {
			if err != nil || crashes < 20 {
				t.Errorf("got %v after %d crashes", err, crashes)
			}
		})
	}
}

func TestAWrongIngestIsCaught(t *testing.T) {
	const inLog = `\((sync|write|create|createfile|mkdir) main/log[^)]*\), and a restart: `
	for name, c := range map[string]struct {
		job  freshettest.Ingest
		want string
	}{
		"offset before the rows": {jobOf(func(ctx context.Context, c consumer) {
			for at := c.offset(ctx); at < len(pages); at++ {
				c.advance(ctx, at)
				c.increment(ctx, pages[at])
			}
		}), inLog + `table "visits": the row {page="/"} has count=1, and should have count=2$`},
		"offset after the rows": {jobOf(func(ctx context.Context, c consumer) {
			for at := c.offset(ctx); at < len(pages); at++ {
				c.increment(ctx, pages[at])
				c.advance(ctx, at)
			}
		}), inLog + `table "visits": the row {page="/"} has count=3, and should have count=2$`},
		"a counter and a broker that delivers again": {jobOf(func(ctx context.Context, c consumer) {
			for ; *c.acked < len(pages); *c.acked++ {
				c.increment(ctx, pages[*c.acked])
			}
		}), `just after storage operation \d+ ` + inLog + `table "visits": the row {page="/"} has count=3, and should have count=2$`},
		"acknowledged without Sync": {acknowledging(false), `table "visits": the row {page="/"} is missing \(2 rows differ\)$`},
		"keys that depend on the run": {jobOf(func(ctx context.Context, c consumer) {
			c.set(ctx, fmt.Sprint("/", or(c.table.Count(ctx, freshet.Query{}))), 1)
		}), `table "visits": the row {page="/1"} should not be there$`},
		"an offset that only the first run stores": {jobOf(func(ctx context.Context, c consumer) {
			if c.isNew() {
				c.advance(ctx, 0)
			}
		}), `the offset of "events" is absent, and should be 1$`},
		"a table that only the first run makes": {jobOf(func(ctx context.Context, c consumer) {
			if c.isNew() {
				or(c.db.EnsureTable(ctx, "more", or(c.table.Spec())))
			}
		}), `table "more" is missing$`},
		"a table that only the first run drops": {jobOf(func(ctx context.Context, c consumer) {
			or(c.db.EnsureTable(ctx, "staging", or(c.table.Spec())))
			if c.isNew() {
				or(0, c.db.DropTable(ctx, "staging"))
			}
		}), `table "staging" should not be there$`},
		"an index that only the first run adds": {jobOf(func(ctx context.Context, c consumer) {
			if c.isNew() {
				or(0, c.table.Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("count"))))
			}
		}), `table "visits": its definition is .*false\), and should be .*, ordered index on "count"\)$`},
		"a restart that fails": {freshettest.Ingest{Run: func(ctx context.Context, db *freshet.DB) error {
			return errors.Join(countVisits(ctx, db, nil), db.CreateTag(ctx, "loaded"))
		}}, `and a restart: the job failed: .*"loaded"`},
	} {
		onBothStorages(t, name, c.job, func(t *testing.T, _ int, err error) {
			if err == nil || !regexp.MustCompile(`^freshettest: with a crash .*`+c.want).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestAnIngestThatCannotBeJudgedIsRefused(t *testing.T) {
	forgetful, ignoringKey := acknowledging(true), acknowledging(true)
	forgetful.Reset, ignoringKey.Ignore = nil, []string{"page"}
	for want, job := range map[string]freshettest.Ingest{
		"has no Run":                        {},
		"without a crash: .* made no table": {Run: func(context.Context, *freshet.DB) error { return nil }},
		"without a crash: .* failed: no":    {Run: func(context.Context, *freshet.DB) error { return errors.New("no") }},
		"second run differs .*Reset":        forgetful,
		`"page" cannot be ignored`:          ignoringKey,
	} {
		if _, err := freshettest.SweepIngest(t.Context(), job); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSweepIngestEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job, runs := acknowledging(true), 0
	reset := job.Reset
	job.Reset = func() {
		reset()
		if runs++; runs == 5 {
			cancel()
		}
	}
	if crashes, err := freshettest.SweepIngest(ctx, job); !errors.Is(err, context.Canceled) || crashes != 2 {
		t.Errorf("got %v after %d crashes", err, crashes)
	}
}

func TestAPanicWithoutACrashIsNotHidden(t *testing.T) {
	runs := 0
	defer func() {
		if got := recover(); got != "a bug" {
			t.Errorf("got the panic %v", got)
		}
	}()
	_, err := freshettest.SweepIngest(t.Context(), jobOf(func(context.Context, consumer) {
		if runs++; runs > 2 {
			panic("a bug")
		}
	}))
	t.Errorf("got %v", err)
}
