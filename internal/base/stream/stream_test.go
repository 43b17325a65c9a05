package stream_test

import (
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/stream"
)

var noColumns = arrow.NewSchema(nil, nil)

// The bubble fails the test if a goroutine is left.
func TestProducerRunsOnlyAsFarAsItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const length = 3
		for calls := range length + 3 {
			made, done := 0, 0
			r := stream.Start(new(stream.Reader), noColumns, func() { done++ }, func(emit func(arrow.RecordBatch) error) error {
				for rows := range length + 1 { // the first batch is empty
					made = rows
					if err := emit(array.NewRecordBatch(noColumns, nil, int64(rows))); err != nil {
						return err
					}
				}
				return nil
			})
			for i := 1; i <= calls; i++ {
				if ok := r.Next(); ok != (i <= length) || ok && r.RecordBatch().NumRows() != int64(i) {
					t.Errorf("call %d gave %v, %t", i, r.RecordBatch(), ok)
				}
			}
			r.Release()
			r.Release()
			if ok := r.Next(); ok || made != min(calls, length) {
				t.Errorf("%d calls made %d batches, and one after Release gave %t", calls, made, ok)
			}
			if done != 1 || r.Err() != nil || stream.Complete(r) != (calls > length) {
				t.Errorf("after %d calls: done %d times, the error %v, complete: %t", calls, done, r.Err(), stream.Complete(r))
			}
		}
	})
}

func TestReaderPassesOnAPanic(t *testing.T) {
	r := stream.Start(new(stream.Reader), noColumns, func() {}, func(func(arrow.RecordBatch) error) error { panic("lost") })
	defer func() {
		if p := recover(); p != "lost" || stream.Complete(r) {
			t.Errorf("recovered %v, and complete: %t", p, stream.Complete(r))
		}
	}()
	r.Next()
}
