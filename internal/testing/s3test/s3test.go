// Package s3test gives tests an S3 server on loopback.
package s3test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// A Server is gofakes3 with one empty bucket.
type Server struct {
	// URL is s3://bucket.
	URL string

	// Requests and Connections count what has arrived.
	Requests, Connections atomic.Int64
}

// Start runs a server until the test ends, and points the AWS variables of the
// process at it, and away from all else. If wrap is not nil, it may put faults
// or delays in front of the server's handler.
func Start(t testing.TB, wrap func(http.Handler) http.Handler) *Server {
	t.Helper()
	const bucket = "freshet"
	backend := s3mem.New()
	if err := backend.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	handler := gofakes3.New(backend, gofakes3.WithLogger(gofakes3.DiscardLog())).Server()
	if wrap != nil {
		handler = wrap(handler)
	}
	s := &Server{URL: "s3://" + bucket}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.Connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)

	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL":            server.URL,
		"AWS_ACCESS_KEY_ID":           "test",
		"AWS_SECRET_ACCESS_KEY":       "test",
		"AWS_REGION":                  "us-east-1",
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             none,
		"AWS_SHARED_CREDENTIALS_FILE": none,
	} {
		t.Setenv(name, value)
	}
	return s
}

// Real returns a fresh prefix under FRESHET_S3_URL, or skips the test if that is
// not set. The endpoint and the keys must be given in the environment, so that
// the SDK falls back on no default.
func Real(t testing.TB) string {
	t.Helper()
	url := os.Getenv("FRESHET_S3_URL")
	if url == "" {
		t.Skip("FRESHET_S3_URL is not set; .ci/s3 starts a server and sets it")
	}
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		if os.Getenv(name) == "" {
			t.Fatalf("FRESHET_S3_URL is set, but %s is not", name)
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return fmt.Sprintf("%s/test-%016x", strings.TrimSuffix(url, "/"), rand.Uint64())
}
