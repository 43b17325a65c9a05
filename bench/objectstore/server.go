package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/freshet-db/freshet/store/s3store"
)

const (
	bucket = "freshet"
	// lull is how long no request must arrive for a wave to be complete.
	lull = 40 * time.Millisecond
)

// A server is gofakes3 on loopback, behind a delay and some counters.
type server struct {
	*httptest.Server
	s3 http.Handler

	mu    sync.Mutex
	delay time.Duration
	cost  cost

	inWaves bool
	wave    chan struct{} // closed when the waiting requests may go on
	timer   *time.Timer
}

// A cost is what some work asked of the server.
type cost struct {
	requests, listings, connections int
	// roundTrips is the longest chain of requests in which each arrived after the
	// delay of the one before had ended.
	roundTrips int
	time       time.Duration
}

func startServer() (*server, error) {
	backend := s3mem.New()
	if err := backend.CreateBucket(bucket); err != nil {
		return nil, err
	}
	s := &server{s3: gofakes3.New(backend, gofakes3.WithLogger(gofakes3.DiscardLog())).Server()}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.locked(func() { s.cost.connections++ })
		}
	}
	s.Start()
	return s, nil
}

func (s *server) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if wave := s.joinWave(); wave != nil {
		<-wave
		s.s3.ServeHTTP(w, r)
		return
	}
	var depth int
	var delay time.Duration
	s.locked(func() {
		if s.cost.requests++; r.URL.Query().Has("list-type") {
			s.cost.listings++
		}
		depth, delay = s.cost.roundTrips+1, s.delay
	})
	time.Sleep(delay)
	s.locked(func() { s.cost.roundTrips = max(s.cost.roundTrips, depth) })
	s.s3.ServeHTTP(w, r)
}

func (s *server) joinWave() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.inWaves {
		return nil
	}
	if s.timer == nil || !s.timer.Stop() {
		s.wave = make(chan struct{})
		s.cost.roundTrips++
	}
	wave := s.wave
	s.timer = time.AfterFunc(lull, func() { close(wave) })
	return wave
}

// countWaves returns the serial round trips of some work, by answering requests
// only when no more come. Under a plain delay, a hundred parallel requests take
// longer to send than the delay, and pass for serial ones.
func (s *server) countWaves(work func() error) (int, error) {
	s.locked(func() { s.inWaves = true })
	defer s.locked(func() { s.inWaves = false })
	c, err := s.measure(0, work)
	return c.roundTrips, err
}

// measure runs work with a delay on each request. Nothing else may be under way.
func (s *server) measure(delay time.Duration, work func() error) (c cost, err error) {
	s.locked(func() { s.delay, s.cost = delay, cost{} })
	start := time.Now()
	err = work()
	s.locked(func() { s.delay, c = 0, s.cost })
	c.time = time.Since(start)
	return c, err
}

// store returns a prefix through a new client, which has no connection yet and
// takes nothing from the environment.
func (s *server) store(ctx context.Context, prefix string) (*s3store.Store, error) {
	return s3store.New(ctx, "s3://"+bucket+"/"+prefix, s3store.WithConfig(aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &s.URL,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "bench", SecretAccessKey: "bench"}, nil
		}),
	}))
}
