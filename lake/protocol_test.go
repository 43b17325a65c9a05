package lake_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// asOwner commits to a mirror as another engine would.
func asOwner(t *testing.T, dst store.Store, actions ...delta.Action) {
	(&deltaWriter{t: t, store: dst, version: logOf(dst).Version + 1}).commit(actions...)
}

func setProperties(t *testing.T, dst store.Store, namesAndValues ...string) {
	m := logOf(dst).Metadata
	for pair := range slices.Chunk(namesAndValues, 2) {
		m.Configuration[pair[0]] = pair[1]
	}
	asOwner(t, dst, delta.Action{Metadata: m})
}

// publishUntil replaces one row, and so one file, for each version.
func (s *source) publishUntil(dst store.Store, version int64, opts lake.PublishOptions) {
	for s.upsert(0, 1); s.publish(dst, opts).Version < version; {
		s.upsert(0, 1)
	}
}

func TestProtocolOnlyGrows(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	step := func(opts lake.PublishOptions, want string) {
		t.Helper()
		s.upsert(0, 5)
		s.delete(0, 1)
		if s.publish(dst, opts); fmt.Sprint(*logOf(dst).Protocol) != want {
			t.Errorf("got %v, want %s", *logOf(dst).Protocol, want)
		}
	}
	step(rewrite, "{1 2 [] []}")
	const both = "{3 7 [timestampNtz deletionVectors] [appendOnly invariants timestampNtz deletionVectors]}"
	s.alter(freshet.AddColumn(nullable("x", &arrow.TimestampType{Unit: arrow.Microsecond})))
	s.values["x"] = []string{"1"}
	step(rewrite, "{3 7 [timestampNtz] [appendOnly invariants timestampNtz]}")
	step(plain, both)
	step(rewrite, both)
	s.alter(freshet.DropColumn("x"))
	step(rewrite, both)
}

func TestPublishRespectsTheOwnersRules(t *testing.T) {
	start := func(opts lake.PublishOptions) (*source, store.Store) {
		s, dst := newSource(t, 1, intKind), store.NewMemory()
		s.upsert(0, 5)
		s.publish(dst, opts)
		return s, dst
	}
	t.Run("append only", func(t *testing.T) {
		s, dst := start(rewrite)
		setProperties(t, dst, "delta.appendOnly", "true")
		s.upsert(5, 6)
		s.publish(dst, rewrite)
		s.flush()
		s.publish(dst, rewrite) // which only rearranges rows
		s.delete(0, 1)
		for _, opts := range []lake.PublishOptions{rewrite, plain} {
			_, err := lake.Publish(t.Context(), s.Table, dst, opts)
			wantError(t, err, freshet.ErrConflict, "delta.appendOnly")
		}
	})
	t.Run("invariants", func(t *testing.T) {
		s, dst := start(rewrite)
		m := logOf(dst).Metadata
		m.SchemaString = strings.Replace(m.SchemaString, `"freshet.id"`, `"delta.invariants":"{}","freshet.id"`, 1)
		asOwner(t, dst, delta.Action{Metadata: m})
		_, err := lake.Publish(t.Context(), s.Table, dst, rewrite)
		wantError(t, err, freshet.ErrInvalid, "invariants")
	})
	t.Run("no deletion vectors", func(t *testing.T) {
		s, dst := start(plain)
		setProperties(t, dst, "delta.enableDeletionVectors", "false")
		s.delete(0, 1)
		if got := s.publish(dst, plain); got.DeletionVectors > 0 || logOf(dst).Metadata.Configuration["delta.enableDeletionVectors"] != "false" {
			t.Errorf("got %+v, with %v", got, logOf(dst).Metadata.Configuration)
		}
	})
	t.Run("checkpoints", func(t *testing.T) {
		s, dst := start(plain)
		setProperties(t, dst, "delta.checkpointInterval", "3")
		check(dst.Create(t.Context(), delta.CommitName(2), []byte(`{"txn":{"appId":"other","version":1,"lastUpdated":77}}`)))
		s.publishUntil(dst, 3, plain)
		const name = "_delta_log/00000000000000000003.checkpoint.parquet"
		checkpoint, err := lake.OpenStore(t.Context(), dst, lake.Origin{File: name})
		if err != nil {
			t.Fatal(err)
		}
		defer checkpoint.Close()
		if got := must(drain(checkpoint.Scan(t.Context(), lake.Query{Columns: []string{"txn"}}))); !strings.Contains(fmt.Sprint(got), `"lastUpdated":77`) {
			t.Errorf("got %v", got)
		}
	})
}

func TestFileRetentionFollowsTheProperty(t *testing.T) {
	for _, c := range []struct {
		property string
		option   time.Duration
		kept     bool
	}{
		{"interval 0 seconds", 0, false},
		{"interval 30 days", time.Nanosecond, true},
		{"interval 0 seconds", time.Hour, true},
	} {
		s, dst := newSource(t, 1, intKind), store.NewMemory()
		s.publishUntil(dst, 0, plain)
		first := namesIn(dst, "part-")[0]
		setProperties(t, dst, "delta.deletedFileRetentionDuration", c.property)
		s.publishUntil(dst, 10, lake.PublishOptions{Retention: c.option})
		if kept := namesIn(dst, first) != nil; kept != c.kept {
			t.Errorf("%+v: kept is %t", c, kept)
		}
	}
}

func TestAnUnreadableRetentionDeletesNothing(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	s.publishUntil(dst, 8, plain)
	setProperties(t, dst, "delta.deletedFileRetentionDuration", "a while")
	s.upsert(0, 1)
	before := namesIn(dst, "part-")
	_, err := lake.Publish(t.Context(), s.Table, dst, lake.PublishOptions{Retention: time.Nanosecond})
	if wantError(t, err, freshet.ErrInvalid, "a while"); len(namesIn(dst, "part-")) != len(before)+1 {
		t.Errorf("%v became %v", before, namesIn(dst, "part-"))
	}
}

func TestLogIsTrimmed(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		name       string
		properties []string
		age        time.Duration // of the versions up to 15
		oldest     int64
	}{
		{"within 30 days", nil, 29 * day, 0},
		{"after them", nil, 32 * day, 10},
		{"a longer period", []string{"delta.logRetentionDuration", "interval 5 weeks"}, 32 * day, 0},
		{"no period", []string{"delta.logRetentionDuration", "interval 0 seconds"}, 0, 30},
		{"turned off", []string{"delta.enableExpiredLogCleanup", "false"}, 32 * day, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, dst := newSource(t, 1, intKind), store.NewMemory()
			s.publishUntil(dst, 0, plain)
			reader := open(t, dst)
			setProperties(t, dst, c.properties...)
			check(dst.Put(t.Context(), "_delta_log/00000000000000000001.crc", []byte("{}")))
			check(dst.Put(t.Context(), "_delta_log/notes", []byte("x")))
			s.publishUntil(dst, 15, plain)
			for _, name := range namesIn(dst, "_delta_log/0") {
				then := fmt.Appendf(nil, `"timestamp":%d`, time.Now().Add(-c.age).UnixMilli())
				if strings.HasSuffix(name, ".json") {
					check(dst.Put(t.Context(), name, regexp.MustCompile(`"timestamp":\d+`).ReplaceAll(must(dst.Get(t.Context(), name)), then)))
				}
			}
			s.publishUntil(dst, 30, plain)

			names := namesIn(dst, "_delta_log/0")
			if !strings.HasPrefix(slices.Min(names), fmt.Sprintf("_delta_log/%020d.", c.oldest)) || namesIn(dst, "_delta_log/notes") == nil {
				t.Errorf("got %v", namesIn(dst, "_delta_log/"))
			}
			for version := c.oldest; version <= 30; version++ {
				if !slices.Contains(names, delta.CommitName(version)) {
					t.Errorf("version %d is gone", version)
				}
			}
			if got := content(must(reader.Scan(t.Context(), lake.Query{}))); !slices.Equal(got, s.rows()) {
				t.Errorf("a reader from before has %v", got)
			}
		})
	}
}

// Trimming frees names, so a commit can be created that no reader will ever see.
func TestAStalledPublisherDoesNotCommitIntoTheTrimmedLog(t *testing.T) {
	s, shared := newSource(t, 1, intKind), store.NewMemory()
	s.publishUntil(shared, 0, plain)
	setProperties(t, shared, "delta.logRetentionDuration", "interval 0 seconds")
	s.upsert(0, 1)
	slow, done := fault.NewStore(shared, 1), make(chan lake.PublishResult)
	held := slow.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Create, Name: delta.CommitName(2)})
	go func() { done <- must(lake.Publish(t.Context(), s.Table, slow, plain)) }()
	<-held.Reached()
	s.publishUntil(shared, 10, plain)
	held.Release()
	if got := <-done; got.Version != 10 || got.Committed {
		t.Errorf("got %+v", got)
	}
}

// afterListing calls a function once, after it has made a listing.
type afterListing struct {
	store.Store
	do *func()
}

func (a afterListing) List(ctx context.Context, dir string) ([]store.Object, error) {
	objects, err := a.Store.List(ctx, dir)
	do := *a.do
	*a.do = func() {}
	do()
	return objects, err
}

func TestAReaderOutlastsATrim(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	s.publishUntil(dst, 0, plain)
	setProperties(t, dst, "delta.logRetentionDuration", "interval 0 seconds")
	trim := func() { s.publishUntil(dst, 10, plain) }
	if got := mirrored(t, afterListing{dst, &trim}); !slices.Equal(got, s.rows()) {
		t.Errorf("got %v", got)
	}
}

// careless ignores the condition of Create.
type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

func TestPublishProbesItsStore(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	for range 2 { // an empty store, and one that a mirror was moved to
		s.upsert(0, 5)
		before := len(namesIn(dst, ""))
		_, err := lake.Publish(t.Context(), s.Table, careless{dst}, plain)
		if wantError(t, err, freshet.ErrInvalid, "create-if-absent"); len(namesIn(dst, "")) != before {
			t.Errorf("it left %v", namesIn(dst, ""))
		}
		s.publish(dst, plain)
	}
}
