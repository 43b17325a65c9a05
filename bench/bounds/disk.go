//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/store"
)

// overwrites is how often a table is written whole. With 300,000 rows it has 8 MB.
const overwrites = 30

var diskUse = []trial{
	{"disk", "30 overwrites of a table, each flushed", 300_000, nil, seeDisk, []row{
		{"Live", mib, bound{}},
		{"Folder", mib, bound{}},
		{"Retained, to the bytes ingested", multiple, bound{}},
		{"Share of the folder in no named part", percent, atMost(0.02, percent)},
	}},
	{"cap", "The same, with retention capped at five times the table", 300_000, nil, capDisk, []row{
		{"Folder", mib, bound{}},
		{"Folder but for the log, to the cap and the table", multiple, atMost(1.02, multiple)},
		{"Most retained after any overwrite, to the cap", multiple, bound{}},
	}},
	{"backup", "A second backup, after one row in 1,000 has changed", 1_000_000, loadPairs, backUpTwice, []row{
		{"First", mib, bound{}},
		{"Second, to the first", percent, atMost(0.02, percent)},
	}},
}

// overwriteAll writes a table of n rows again and again, and calls after each time.
func overwriteAll(ctx context.Context, db *freshet.DB, n int, after func() error) error {
	table, err := db.EnsureTable(ctx, "pairs", pairSpec)
	if err != nil {
		return err
	}
	defer measure.Settle()
	return times(overwrites, func(int) error {
		err := eachRun(0, n, func(rows *pairs) error { return table.Upsert(ctx, rows.batch()) })
		return errors.Join(err, db.Flush(ctx), after())
	})
}

func seeDisk(ctx context.Context, dir string, n int) ([]float64, error) {
	db, err := freshet.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if err := overwriteAll(ctx, db, n, func() error { return nil }); err != nil {
		return nil, err
	}
	u, err := db.MeasureDisk(ctx)
	folder, folderErr := folderSize(dir)
	unnamed := math.Abs(folder - float64(u.Total()-u.Other))
	return []float64{float64(u.Live), folder, float64(u.Retained) / float64(overwrites*16*n), unnamed / folder}, errors.Join(err, folderErr)
}

func capDisk(ctx context.Context, dir string, n int) ([]float64, error) {
	limit := int64(5 * 26 * n) // a stored row has 16 bytes, and 10 in the key index
	db, err := freshet.Open(ctx, dir, freshet.WithRetentionCap(limit))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var most int64
	err = overwriteAll(ctx, db, n, func() error {
		u, err := db.MeasureDisk(ctx)
		most = max(most, u.Retained)
		return err
	})
	u, measureErr := db.MeasureDisk(ctx)
	folder, folderErr := folderSize(dir)
	figures := []float64{folder, (folder - float64(u.Log)) / float64(limit+u.Live+u.Dead), float64(most) / float64(limit)}
	return figures, errors.Join(err, measureErr, folderErr)
}

// backUpTwice counts what each backup adds to its folder, from which the retention lets nothing go.
func backUpTwice(ctx context.Context, dir string, n int) ([]float64, error) {
	db, err := freshet.Open(ctx, dir, freshet.WithRetention(math.MaxInt64))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.Table("pairs")
	if err != nil {
		return nil, err
	}
	to := filepath.Join(dir, "backup")
	err = errors.Join(db.Compact(ctx), db.UpdateCopy(ctx, store.NewLocal(to)))
	first, firstErr := folderSize(to)
	err = errors.Join(err, table.Upsert(ctx, new(pairs).random(n/1000, n).batch()), db.UpdateCopy(ctx, store.NewLocal(to)))
	both, bothErr := folderSize(to)
	return []float64{first, (both - first) / first}, errors.Join(err, firstErr, bothErr)
}

// folderSize adds up the files below a folder, without Freshet's help.
func folderSize(dir string) (bytes float64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes += float64(info.Size())
		}
		return err
	})
	return bytes, err
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

func multiple(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }
