package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/freshet-db/freshet"
)

// diskInfo is what info prints of the folder's bytes. Scripts rely on its JSON names.
type diskInfo struct {
	Total     int64 `json:"total"`
	Live      int64 `json:"live"`
	Dead      int64 `json:"dead"`
	Indexes   int64 `json:"indexes"`
	Log       int64 `json:"log"`
	Retained  int64 `json:"retained"`
	Tags      int64 `json:"tags"`
	Branches  int64 `json:"branches"`
	Snapshots int64 `json:"snapshots"`
	Other     int64 `json:"other"`
}

func describeDisk(ctx context.Context, db *freshet.DB) (*diskInfo, error) {
	u, err := db.MeasureDisk(ctx)
	if err != nil {
		return nil, err
	}
	return &diskInfo{u.Total(), u.Live, u.Dead, u.Indexes, u.Log, u.Retained, u.Tags, u.Branches, u.Snapshots, u.Other}, nil
}

// lines avoids the word "live", by which scripts find the counts of the tables' rows.
func (d diskInfo) lines(retentionCap int64) []string {
	retained := "for old versions"
	if retentionCap > 0 {
		retained += ", capped at " + sizeText(retentionCap)
	}
	line := func(label string, bytes int64, note string) string {
		return strings.TrimRight(fmt.Sprintf("  %-9s %10s  %s", label, sizeText(bytes), note), " ")
	}
	return []string{
		"on disk: " + sizeText(d.Total),
		line("current", d.Live, ""),
		line("dead", d.Dead, ""),
		line("indexes", d.Indexes, ""),
		line("log", d.Log, ""),
		line("retained", d.Retained, retained),
		line("tags", d.Tags, ""),
		line("branches", d.Branches, ""),
		line("snapshots", d.Snapshots, ""),
		line("other", d.Other, ""),
	}
}
