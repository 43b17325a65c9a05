package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const subject = "products"

var samples = []string{
	`{"op": "upsert", "id": 1, "version": 1, "title": "Red running shoes", "price": 80, "embedding": [1, 0, 0, 0]}`,
	`{"op": "upsert", "id": 2, "version": 2, "title": "Blue walking shoes", "price": 60, "embedding": [0.75, 0.25, 0, 0]}`,
	`{"op": "upsert", "id": 3, "version": 1, "title": "Red wool scarf", "price": 25, "embedding": [0, 0, 1, 0]}`,
	`{"op": "upsert", "id": 4, "version": 1, "title": "Red sandals", "price": 30, "embedding": [1, 0, 0, 0.25]}`,
	`{"op": "reprice", "id": 2, "version": 3, "price": 45}`,
	`{"op": "delete", "id": 4, "version": 3}`,
	// Two that are late, and lose.
	`{"op": "upsert", "id": 2, "version": 1, "title": "Shoes", "price": 99}`,
	`{"op": "upsert", "id": 4, "version": 2, "title": "Red sandals", "price": 20}`,
	// One that is set aside, and one that it does not hold up.
	`{"op": "upsert", "id": 5, "version": 1, "title": "Green hat", "embedding": [0, 1]}`,
	`{"op": "upsert", "id": 6, "version": 1, "title": "Grey gloves", "price": 15, "embedding": [0, 0, 0.75, 0.25]}`,
}

// A broker is a NATS server on loopback, in this process, with the stream.
type broker struct {
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
}

// startBroker keeps the stream in dir, and publishes events if it is new.
func startBroker(ctx context.Context, dir string, events []string) (_ *broker, err error) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true})
	if err != nil {
		return nil, err
	}
	b := &broker{server: s}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if s.Start(); !s.ReadyForConnections(30 * time.Second) {
		return nil, errors.New("the server is not ready after 30 s")
	}
	if b.conn, err = nats.Connect(s.ClientURL()); err != nil {
		return nil, err
	}
	if b.js, err = jetstream.New(b.conn); err != nil {
		return nil, err
	}
	stream, err := b.js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{subject}})
	if err != nil {
		return nil, err
	}
	if stream.CachedInfo().State.LastSeq > 0 {
		return b, nil
	}
	return b, b.publish(ctx, events)
}

func (b *broker) publish(ctx context.Context, events []string) error {
	for _, e := range events {
		if _, err := b.js.Publish(ctx, subject, []byte(e)); err != nil {
			return err
		}
	}
	return nil
}

func (b *broker) close() {
	b.conn.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
