// Command objectstore measures what the main operations cost on an object store:
// the S3 store against gofakes3 in this process, with a delay on each request.
//
//	go run ./objectstore [-delay 17ms]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
)

type bench struct {
	server *server
	delay  time.Duration

	// counting is set for a silent first run of some rows, which fills waves.
	counting bool
	waves    map[string]int
}

func main() {
	b := &bench{waves: map[string]int{}}
	flag.DurationVar(&b.delay, "delay", 17*time.Millisecond, "time added to each request")
	flag.Parse()
	if err := b.run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "objectstore:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if b.server, err = startServer(); err != nil {
		return err
	}
	defer b.server.Close()
	fmt.Printf("%v added to each request\n\n", b.delay)
	fmt.Printf("%-42s %8s %11s %11s %9s  %s\n", "work", "requests", "round trips", "connections", "time", "target")
	b.counting = true
	if err := b.branches(ctx); err != nil {
		return err
	}
	b.counting = false
	for _, part := range []func(context.Context) error{b.branches, b.writers, b.taggers, b.latest, b.warmReads} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A target judges a cost, and says what it asks for.
type target func(cost) (text string, met bool)

func requests(n int) target {
	return func(c cost) (string, bool) { return fmt.Sprintf("at most %d requests", n), c.requests <= n }
}

func roundTrips(n int) target {
	return func(c cost) (string, bool) { return fmt.Sprintf("at most %d round trips", n), c.roundTrips <= n }
}

// row measures some work and prints its line.
func (b *bench) row(name string, want target, work func() error) error {
	if b.counting {
		waves, err := b.server.countWaves(work)
		b.waves[name] = waves
		return err
	}
	c, err := b.server.measure(b.delay, work)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if waves, ok := b.waves[name]; ok {
		c.roundTrips = waves
	}
	text, met := want(c)
	if !met {
		text += ": MISSED"
	}
	fmt.Printf("%-42s %8d %11d %11d %6d ms  %s\n", name, c.requests, c.roundTrips, c.connections, c.time.Milliseconds(), text)
	return nil
}

var spec = freshet.TableSpec{
	Schema: arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "v", Type: arrow.PrimitiveTypes.Int64},
	}, nil),
	Key: []string{"id"},
}

// rows returns n rows with the ids from first on.
func rows(first, n int, v int64) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, spec.Schema)
	for id := first; id < first+n; id++ {
		b.Field(0).(*array.Int64Builder).Append(int64(id))
		b.Field(1).(*array.Int64Builder).Append(v)
	}
	return b.NewRecordBatch()
}

// open opens the database under a prefix, through a new client.
func (b *bench) open(ctx context.Context, prefix string, opts ...freshet.Option) (*freshet.DB, error) {
	if b.counting {
		prefix += "-counted"
	}
	st, err := b.server.store(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return freshet.OpenStore(ctx, st, opts...)
}

// inOrder runs steps up to the first error.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
