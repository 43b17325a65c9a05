package engine

import (
	"errors"
	"io"
	"testing"

	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// A collector deletes the unreferenced files below the finished serial, so that must never
// pass a file of a job that is under way, in whichever order jobs end.
func TestFinishedWaitsForTheOldestJob(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	c := &committer{handle: &handle{store: st, pool: &blob.Pool{Store: st}, chain: &catalog.Chain{Dir: manifest.Main}}}
	want := func(committing *job, serial uint64) {
		t.Helper()
		if got := c.finished(committing); got != serial {
			t.Fatalf("the files below %d are finished, want %d", got, serial)
		}
	}
	write := func(j *job) string {
		name := j.name(manifest.ExtGeneration)
		if err := st.Upload(ctx, name, func(io.Writer) error { return nil }); err != nil {
			t.Fatal(err)
		}
		return name
	}
	slow := c.begin()
	abandoned := write(slow)
	quick := c.begin()
	kept := write(quick)
	want(quick, 0)
	want(slow, 1)
	quick.keep()
	quick.end(ctx)
	want(nil, 0)
	slow.end(ctx)
	want(nil, 2)

	// Nor may it go back between the commit of a job and its end.
	last := c.begin()
	write(last)
	want(last, 3)
	last.keep()
	want(nil, 3)

	_, keptErr := st.Get(ctx, kept)
	if _, err := st.Get(ctx, abandoned); keptErr != nil || !errors.Is(err, store.ErrNotFound) {
		t.Errorf("reading the committed file gives %v, and the abandoned one %v", keptErr, err)
	}
}
