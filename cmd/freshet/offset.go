package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// offsetFlag is SOURCE:FROM:TO.
type offsetFlag struct {
	source   string
	from, to int64
	bytes    int
}

const offsetUsage = "write all the input at once, and only if it moves SOURCE's stored offset from FROM to TO"

var offsetForm = regexp.MustCompile(`^(.+):(-?\d+):(-?\d+)$`)

func (o *offsetFlag) flag() flagValue { return flagValue{kind: "SOURCE:FROM:TO", set: o.set} }

func (o *offsetFlag) set(s string) error {
	m := offsetForm.FindStringSubmatch(s)
	if m == nil {
		return errors.New("give a source and two offsets, such as orders:1000:1042")
	}
	from, fromErr := strconv.ParseInt(m[2], 10, 64)
	to, toErr := strconv.ParseInt(m[3], 10, 64)
	if fromErr != nil || toErr != nil {
		return errors.New("an offset must fit in 64 bits")
	}
	*o = offsetFlag{source: m[1], from: from, to: to}
	return nil
}

// hold refuses an input that is too large for one write, before it has filled the memory.
func (o *offsetFlag) hold(batch *fileio.Batch) error {
	for _, a := range batch.Rows.Columns() {
		o.bytes += column.Size(a.Data(), 0, a.Len())
	}
	if o.bytes > limits.BatchBytes {
		return fmt.Errorf("--offset makes the input one write, which by %s is over the limit of %s (ingest --atomic has none)", endOf(batch), sizeText(limits.BatchBytes))
	}
	return nil
}

// reached reports whether the flag is given, and makes a write to db a duplicate.
func (o *offsetFlag) reached(ctx context.Context, db *freshet.DB) (bool, error) {
	if o.source == "" || db == nil {
		return false, nil
	}
	offsets, err := db.Offsets(ctx)
	stored, ok := offsets[o.source]
	return ok && o.to <= stored, err
}
