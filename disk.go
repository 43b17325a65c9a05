package freshet

import (
	"context"
	"time"

	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/engine"
)

// DiskUsage splits the bytes of a database's folder, or of its prefix in an object store, by
// what keeps them, as the handle's branch sees it. Each byte counts once, in the first field
// that fits.
type DiskUsage struct {
	// Measured is when the store was listed. It is zero, like all the rest, if it has not been.
	Measured time.Time

	// Live and Dead are the tables' generations, each divided in proportion to its rows.
	// Dead has deletes and deletion vectors too, and is what a compaction may free.
	Live, Dead int64
	Indexes    int64
	Log        int64 // unflushed writes, and spare segments

	Tags      int64
	Branches  int64 // all that the other branches keep
	Snapshots int64 // of the writer, and copies under way
	// Retained is what only superseded versions use, or nothing does. Collection frees it,
	// as [WithRetention] and [WithRetentionCap] allow.
	Retained int64
	// Other is the latest manifest, work that is under way, and files that are not Freshet's.
	Other int64
}

// Total returns the sum of the parts.
func (u DiskUsage) Total() int64 {
	return u.Live + u.Dead + u.Indexes + u.Log + u.Tags + u.Branches + u.Snapshots + u.Retained + u.Other
}

// MeasureDisk lists the store, and says what its bytes are kept for. Any handle may call it, and
// [Stats.Disk] then has the result.
func (db *DB) MeasureDisk(ctx context.Context) (DiskUsage, error) {
	r, err := db.engine.Gauge.Measure(ctx)
	return diskUsageOf(r), err
}

func diskUsageOf(r engine.Reading) DiskUsage {
	u := r.Usage
	return DiskUsage{
		Measured: r.At, Live: u[gc.Live], Dead: u[gc.Dead], Indexes: u[gc.Indexes], Log: u[gc.Log],
		Tags: u[gc.Tags], Branches: u[gc.Branches], Snapshots: u[gc.Snapshots], Retained: u[gc.Retained], Other: u[gc.Other],
	}
}
