package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/shard"
	"github.com/freshet-db/freshet/store"
)

func shardRouteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "route ROOT TABLE FILE",
		Short:   "Print the shard of each row of a file, in order",
		Example: "  freshet shard route data/big items items.parquet",
	}
	out, read := a.addOutputFlags(cmd), addInputFlags(cmd, &fileio.Options{})
	return doing(cmd, func(ctx context.Context, args []string) error {
		spec, shards, err := a.shardSpec(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		router, err := shard.NewRouter(shards, spec)
		if err != nil {
			return err
		}
		read.IgnoreUnknown = true
		in, err := a.openInput(args[2:], *read)
		if err != nil {
			return err
		}
		defer in.Close()
		// Keys are read into the table's types, as a load reads them: "007" may be the integer 7.
		key := slices.DeleteFunc(spec.Schema.Fields(), func(f arrow.Field) bool { return !slices.Contains(spec.Key, f.Name) })
		return printShards(out, router, in.Batches(ctx, arrow.NewSchema(key, nil)))
	})
}

func printShards(out *output, router *shard.Router, batches iter.Seq2[*fileio.Batch, error]) error {
	schema := arrow.NewSchema([]arrow.Field{{Name: "_shard", Type: arrow.PrimitiveTypes.Int32}}, nil)
	return out.rows(schema, func(w *fileio.Writer) error {
		for batch, err := range batches {
			if err != nil {
				return err
			}
			shards, err := router.Rows(batch.Rows)
			if err != nil {
				return batch.Locate(err)
			}
			b := array.NewInt32Builder(memory.NewGoAllocator())
			for _, n := range shards {
				b.Append(int32(n))
			}
			if err := w.Write(array.NewRecordBatch(schema, []arrow.Array{b.NewArray()}, int64(len(shards)))); err != nil {
				return err
			}
		}
		return nil
	})
}

// shardLoad is one run of shard load.
type shardLoad struct {
	*app
	job
	shard   int
	wait    period
	silence period
	writer  *writerFlags
}

func shardLoadCommand(a *app) *cobra.Command {
	s := &shardLoad{app: a}
	cmd := &cobra.Command{
		Use:   "load ROOT TABLE FILE",
		Short: "Write all of a job's rows for one shard, as its only writer",
		Long: `Write all of a job's rows for one shard, as its only writer, then flush and wait for the indexes.

It is safe to run again, or twice at once. After one run has written every row the others write
nothing, and once a later job has begun they fail. A row of another shard is an error.

Send a pipe as Arrow, whose end marker shows that the sender was not cut off. Text has none.`,
		Example: "  freshet shard load data/big items part-2.parquet --shard 2 --job 8146203355170",
	}
	f := cmd.Flags()
	f.Var(atLeast(&s.shard, 0), "shard", "the shard to write, from 0")
	f.Int64Var(&s.id, "job", 0, "the `NUMBER` that begin printed")
	f.Var(s.wait.flag(), "wait", "how long to wait for another writer of the shard to close")
	f.Var(s.silence.flag(), "takeover-after", "on an object store, replace a writer once it has shown no life for this long; a load with this flag shows it")
	_, _ = cmd.MarkFlagRequired("shard"), cmd.MarkFlagRequired("job") // both exist
	read := addInputFlags(cmd, &fileio.Options{})
	s.writer = addWriterFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("takeover", "takeover-after")
	return doing(cmd, func(ctx context.Context, args []string) error {
		s.table = args[1]
		shards, err := countShards(ctx, args[0])
		if err != nil {
			return err
		} else if s.shard >= shards {
			return usagef("there is no shard %d: the last is %d", s.shard, shards-1)
		} else if s.id%2 != 0 {
			return usagef("%d is not the number of a job", s.id)
		} else if s.silence.given && s.silence.Duration == 0 {
			return usagef("--takeover-after is zero; to replace a writer at once, give --takeover")
		}
		read.RefuseEmptyPipe = true
		in, err := a.openInput(args[2:], *read)
		if err != nil {
			return err
		}
		defer in.Close()
		err = s.whenFree(ctx, shardLocation(args[0], s.shard), func(db *freshet.DB) error { return s.load(ctx, db, shards, in) })
		if !errors.Is(err, errLoaded) {
			return err
		}
		a.stderr.say("%s: wrote nothing, since %v", s.table, errLoaded)
		if args[2] == "-" {
			_, err := io.Copy(io.Discard, a.stdin) // spares the sender a broken pipe
			return err
		}
		return nil
	})
}

// whenFree runs fn as the writer of a shard that still waits for the job's rows.
func (s *shardLoad) whenFree(ctx context.Context, location string, fn func(*freshet.DB) error) error {
	var pulse *heartbeat
	if s.silence.given && isURL(location) { // on a disk, the lock ends with its process
		st, err := openStore(ctx, location)
		if err != nil {
			return err
		}
		pulse = &heartbeat{store: st, silence: s.silence.Duration}
	}
	deadline, dead := time.Now().Add(s.wait.Duration), false
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		refusal := s.attempt(ctx, location, pulse, dead, fn)
		if !errors.Is(refusal, freshet.ErrLocked) {
			return refusal
		}
		alive := true
		if pulse != nil {
			var err error
			if alive, dead, err = pulse.listen(ctx); err != nil {
				return err
			}
		}
		if dead {
			continue
		} else if alive && time.Now().After(deadline) {
			return refusal
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// attempt opens the shard once, in place of its writer if that is dead, and beats while it has it.
func (s *shardLoad) attempt(ctx context.Context, location string, pulse *heartbeat, dead bool, fn func(*freshet.DB) error) error {
	// Looking first keeps a run that has nothing to write from taking over a writer that has.
	if err := s.using(ctx, location, readOnly(), func(db *freshet.DB) error { return s.check(ctx, db) }); err != nil {
		return err
	}
	stop := func() {}
	defer func() { stop() }()
	writer := *s.writer
	if dead { // beating starts before the open, since replaying the dead writer's log may outlast the silence
		writer.takeover, stop = true, pulse.start(ctx)
	}
	return s.using(ctx, location, writer.options(), func(db *freshet.DB) error {
		if pulse != nil && !dead {
			stop = pulse.start(ctx)
		}
		if err := s.check(ctx, db); err != nil {
			return err
		}
		return fn(db)
	})
}

func (s *shardLoad) load(ctx context.Context, db *freshet.DB, shards int, in *fileio.Input) error {
	t, err := openTable(db, db.Table, s.table)
	if err != nil {
		return err
	}
	router, err := shard.NewRouter(shards, t.spec)
	if err != nil {
		return err
	}
	defaults, err := defaultsOf(t.spec)
	if err != nil {
		return err
	}
	in.UseDefaults(defaults)
	l := loader{table: t, add: plain((*freshet.Batch).Upsert)}
	l.check = func(batch *fileio.Batch) error { return s.owns(router, batch) }
	if err := l.load(ctx, in.Batches(ctx, t.spec.Schema)); err != nil {
		return err
	}
	// Every task that reads the shard would otherwise replay the log, and search its rows exactly.
	if err := db.Flush(ctx); err != nil {
		return err
	}
	if err := db.WaitForIndexes(ctx); err != nil {
		return err
	}
	if err := s.mark(ctx, db, 1); err != nil {
		return err
	}
	s.stderr.say("%s", l.summary("wrote", "row"))
	return nil
}

func (s *shardLoad) owns(router *shard.Router, batch *fileio.Batch) error {
	shards, err := router.Rows(batch.Rows)
	if err != nil {
		return batch.Locate(err)
	}
	if row := slices.IndexFunc(shards, func(n int) bool { return n != s.shard }); row >= 0 {
		return fmt.Errorf("%s: its key belongs to shard %d, not %d", batch.Where(row), shards[row], s.shard)
	}
	return nil
}

// heartbeatName is an object beside a shard's database, which ignores it.
const heartbeatName = "load.heartbeat"

// beatsMissed is how many beats fit in the silence that counts as death.
const beatsMissed = 6

// A heartbeat tells a load that is at work from one that was killed, which an object store cannot.
// The first keeps changing an object. Others watch that by their own clock, so clocks need not agree.
// It only decides when to take over: what keeps the data right is the fencing of the database.
type heartbeat struct {
	store   store.Store
	silence time.Duration

	seen  string
	since time.Time // when seen was first read
}

// start beats until stop is called.
func (h *heartbeat) start(ctx context.Context) (stop func()) {
	beating, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for beating.Err() == nil {
			// A beat that fails or hangs must not hold up the next.
			beat, end := context.WithTimeout(beating, h.silence/beatsMissed)
			_ = h.store.Put(beat, heartbeatName, []byte(rand.Text()))
			<-beat.Done()
			end()
		}
	})
	return func() {
		cancel()
		done.Wait()
		_ = h.store.Delete(ctx, heartbeatName) // one that stays is silent
	}
}

// listen reports whether there was a beat since its last call, or else none for the whole silence.
func (h *heartbeat) listen(ctx context.Context) (alive, dead bool, err error) {
	data, err := h.store.Get(ctx, heartbeatName)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, false, err
	}
	first := h.since.IsZero()
	if first || string(data) != h.seen {
		h.seen, h.since = string(data), time.Now()
		return !first && len(data) > 0, false, nil
	}
	if dead = time.Since(h.since) >= h.silence; dead {
		h.since = time.Time{} // whoever has the shard next gets a whole silence too
	}
	return false, dead, nil
}
