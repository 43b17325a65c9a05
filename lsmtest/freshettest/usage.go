package freshettest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet"
)

// measure returns the usage of a store that nothing is changing. It must agree with a listing,
// with the statistics of the tables, and with the script's tags and branches.
func (a *adapter) measure(ctx context.Context, db *freshet.DB) (freshet.DiskUsage, error) {
	refreshErr := db.Refresh(ctx)
	u, measureErr := db.MeasureDisk(ctx)
	objects, err := a.storage.store.List(ctx, "")
	if err = cmp.Or(refreshErr, measureErr, err); err != nil {
		return u, err
	}
	var listed, tables, indexes, live, dead int64
	for _, o := range objects {
		listed += o.Size
	}
	stats := db.Stats()
	for _, t := range stats.Tables {
		tables, live, dead = tables+t.Bytes, live+t.Rows-t.MemtableRows-t.DeadRows, dead+t.DeadRows
		for _, x := range t.Indexes {
			indexes += x.Bytes
		}
	}
	tagged := slices.Contains(slices.Collect(maps.Values(a.tags)), a.branch)
	for _, c := range []struct {
		holds bool
		what  string
	}{
		{u.Total() == listed, fmt.Sprintf("the store has %d bytes", listed)},
		{stats.Disk == u, fmt.Sprintf("Stats has %+v", stats.Disk)},
		// A file may hold the deletion vectors of generations that are gone, and an index may
		// use an earlier codebook. The statistics count neither.
		{u.Indexes >= indexes && u.Live+u.Dead >= tables-indexes && u.Live <= tables-indexes, fmt.Sprintf("the tables have %d bytes, %d in indexes", tables, indexes)},
		{(u.Live > 0) == (live > 0) && (u.Dead > 0 || dead == 0), fmt.Sprintf("the generations have %d live rows and %d dead", live, dead)},
		{a.armed || (u.Tags > 0) == tagged, fmt.Sprintf("the tags are %v", a.tags)},
		{a.armed || u.Branches > 0 || len(a.parents) == 0, fmt.Sprintf("the branches are %v", a.parents)},
	} {
		if !c.holds {
			return u, fmt.Errorf("the usage of branch %s is %+v, but %s", a.branch, u, c.what)
		}
	}
	return u, nil
}

// checkCapped collects under a cap that is some share of what is retained. The rest must fit,
// unless the writer's last version alone is over it, and no other part may give way.
func (a *adapter) checkCapped(ctx context.Context, db *freshet.DB, d dice) error {
	before, err := a.measure(ctx, db)
	if err != nil {
		return err
	}
	limit := 1 + d.Int64N(before.Retained+1)
	if err := db.GC(ctx, freshet.RetainAtMost(limit)); err != nil {
		return err
	}
	after, err := a.measure(ctx, db)
	if err != nil {
		return err
	}
	kept := func(u freshet.DiskUsage) [4]int64 { return [...]int64{u.Live, u.Dead, u.Indexes, u.Tags} }
	if kept(after) != kept(before) {
		return fmt.Errorf("a cap of %d has made %+v of %+v", limit, after, before)
	}
	if after.Retained <= limit {
		return nil
	}
	if err := db.GC(ctx, freshet.Retain(0)); err != nil {
		return err
	}
	least, err := a.measure(ctx, db)
	if err == nil && least.Retained < after.Retained {
		err = fmt.Errorf("a cap of %d has left %+v, though collection can leave %+v", limit, after, least)
	}
	return err
}
