package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/freshet-db/freshet"
)

const (
	// streamName is also the name of the offset, which is the stream sequence of
	// the last message applied.
	streamName = "PRODUCTS"
	// batchBytes keeps a batch of large messages well under the limit of a write.
	batchBytes = 8 << 20
)

type message struct {
	sequence int64
	data     []byte
	event    event
	bad      error // why it is set aside
}

// consume applies the stream from the stored offset on, until ctx ends or a
// write fails. The database is the only record of progress, so the consumer is
// an ephemeral one and nothing is acknowledged.
func (c *catalog) consume(ctx context.Context, js jetstream.JetStream, batchSize int) error {
	offsets, err := c.db.Offsets(ctx)
	if err != nil {
		return err
	}
	offset := offsets[streamName]
	stream, err := js.Stream(ctx, streamName)
	if err != nil {
		return fmt.Errorf("stream %s: %w", streamName, err)
	}
	if last := int64(stream.CachedInfo().State.LastSeq); last < offset {
		return fmt.Errorf("stream %s ends at %d, before the stored offset %d: it is not the stream that filled this database", streamName, last, offset)
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   uint64(offset) + 1,
	})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	inbox := make(chan *message, max(batchSize, 1))
	go func() { cancel(receive(ctx, consumer, offset, inbox)) }()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case first := <-inbox:
			// What arrived during the last write makes the next one, so batches grow
			// with the load and need no timer.
			msgs := []*message{first}
			for size := len(first.data); len(inbox) > 0 && len(msgs) < batchSize && size < batchBytes; {
				m := <-inbox
				msgs, size = append(msgs, m), size+len(m.data)
			}
			if err := c.apply(ctx, offset, msgs); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			offset = msgs[len(msgs)-1].sequence
		}
	}
}

// receive parses the messages after an offset into inbox, until it fails.
func receive(ctx context.Context, consumer jetstream.Consumer, offset int64, inbox chan<- *message) error {
	msgs, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer msgs.Stop()
	for {
		raw, err := msgs.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		meta, err := raw.Metadata()
		if err != nil {
			return err
		}
		m := &message{sequence: int64(meta.Sequence.Stream), data: raw.Data()}
		if offset > 0 && m.sequence != offset+1 {
			return fmt.Errorf("stream %s skips from %d to %d: it dropped messages that were not applied", streamName, offset, m.sequence)
		}
		offset = m.sequence
		m.event, m.bad = parseEvent(m.data)
		select {
		case inbox <- m:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// apply writes the messages that follow an offset. A write that names a bad row
// has changed nothing, so it is made again with that message among the rejects.
func (c *catalog) apply(ctx context.Context, offset int64, msgs []*message) error {
	for {
		runs, rejects := split(msgs)
		last := msgs[len(msgs)-1].sequence
		res, err := c.write(ctx, runs, rejects, offset, last)
		if bad, ok := errors.AsType[*freshet.RowError](err); ok && bad.Table == c.products.Name() {
			runs[bad.Op][bad.Row].bad = fmt.Errorf("%s: %w", bad.Column, bad.Err)
			continue
		}
		if err == nil {
			c.log.Info("applied", "offset", last, "events", len(msgs), "late", res.Late, "missing", res.Missing, "rejected", len(rejects))
		}
		return err
	}
}

// split sorts messages into the rejects and runs of one op. The runs keep the
// stream's order, which decides ties and whether a patch finds its row.
func split(msgs []*message) (runs [][]*message, rejects []reject) {
	for _, m := range msgs {
		switch n := len(runs) - 1; {
		case m.bad != nil:
			rejects = append(rejects, reject{m.sequence, m.bad.Error(), m.data})
		case n >= 0 && runs[n][0].event.Op == m.event.Op:
			runs[n] = append(runs[n], m)
		default:
			runs = append(runs, []*message{m})
		}
	}
	return runs, rejects
}

// write commits the rows, the rejects and the offset together: that is all there
// is to exactly-once. Run i is operation i of the batch.
func (c *catalog) write(ctx context.Context, runs [][]*message, rejects []reject, from, to int64) (freshet.Result, error) {
	var b freshet.Batch
	for i, run := range runs {
		op := ops[run[0].event.Op]
		rows, err := op.rows(c.products, run)
		if err != nil {
			if bad, ok := errors.AsType[*freshet.RowError](err); ok {
				bad.Op = i // FromStructs knows of no batch
			}
			return freshet.Result{}, err
		}
		op.add(&b, c.products, rows)
	}
	rows, err := freshet.FromStructs(c.rejects, rejects)
	if err != nil {
		return freshet.Result{}, err
	}
	b.Upsert(c.rejects, rows)
	b.Advance(streamName, from, to)
	return c.db.Write(ctx, &b)
}
