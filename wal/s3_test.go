package wal

import (
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store/s3store"
)

func TestFakeS3Takeover(t *testing.T) { checkTakeover(t, s3test.Start(t, nil).URL) }

func TestRealS3Takeover(t *testing.T) { checkTakeover(t, s3test.Real(t)) }

// checkTakeover has each of several writers fence the last while that is writing.
func checkTakeover(t *testing.T, url string) {
	st, err := s3store.New(bg, url)
	must(t, err)
	defer st.Close()

	l, acked := open(t, st, Options{})
	for epoch := range uint64(4) {
		write(t, l, "before")
		acked = append(acked, "before")
		stopped := make(chan error)
		go func(old *Log) {
			for {
				record := numbered(len(acked), 0)
				if err := tryWrite(old, record); err != nil {
					stopped <- err
					return
				}
				acked = append(acked, record)
			}
		}(l)
		var got []string
		l, got = open(t, st, Options{Epoch: epoch + 1})
		wantKinds(t, <-stopped, errs.ErrFenced)
		wantRecords(t, got, acked...)
	}
	mark := cut(t, l)
	write(t, l, "last")
	must(t, Trim(bg, st, dir, mark))
	wantRecords(t, read(t, NewReader(st, dir, mark)), "last")
}
