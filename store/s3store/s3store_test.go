package s3store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
	"github.com/freshet-db/freshet/store/storetest"
)

func open(t *testing.T, url string) *s3store.Store {
	t.Helper()
	st, err := s3store.New(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { st.Close() })
	return st
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A mishap answers a request in the server's place.
type mishap func(w http.ResponseWriter, r *http.Request, server http.Handler)

func refuse(status int, code string) mishap {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
}

func loseReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func applyThen500(w http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	refuse(http.StatusInternalServerError, "InternalError")(w, r, server)
}

func breakOff(w http.ResponseWriter, r *http.Request, server http.Handler) {
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	for name, values := range reply.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

// start returns a store, and a function that queues mishaps for the next
// requests whose method and query contain the given text.
func start(t *testing.T) (*s3store.Store, *s3test.Server, func(match string, mishaps ...mishap)) {
	var (
		mu    sync.Mutex
		match string
		queue []mishap
	)
	server := s3test.Start(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var m mishap
			mu.Lock()
			if len(queue) > 0 && strings.Contains(r.Method+" "+r.URL.RawQuery, match) {
				m, queue = queue[0], queue[1:]
			}
			mu.Unlock()
			if m == nil {
				next.ServeHTTP(w, r)
			} else {
				m(w, r, next)
			}
		})
	})
	return open(t, server.URL+"/some/prefix"), server, func(m string, mishaps ...mishap) {
		mu.Lock()
		defer mu.Unlock()
		match, queue = m, mishaps
	}
}

func TestConformance(t *testing.T) {
	st, _, _ := start(t)
	must(t, storetest.Check(t.Context(), st))
}

func TestRealS3Conformance(t *testing.T) {
	must(t, storetest.Check(t.Context(), open(t, s3test.Real(t))))
}

func TestPagedListing(t *testing.T) {
	st, _, _ := start(t)
	checkPagedListing(t, st)
}

func TestRealS3PagedListing(t *testing.T) { checkPagedListing(t, open(t, s3test.Real(t))) }

func checkPagedListing(t *testing.T, st store.Store) {
	const n = 1003
	var g errgroup.Group
	g.SetLimit(8)
	for i := range n {
		g.Go(func() error { return st.Put(t.Context(), fmt.Sprint("many/", i), []byte("x")) })
	}
	must(t, g.Wait())
	objects, err := st.List(t.Context(), "many")
	must(t, err)
	names := map[string]bool{}
	for _, o := range objects {
		names[o.Name] = true
	}
	if len(objects) != n || len(names) != n {
		t.Fatalf("listed %d objects with %d names, want %d", len(objects), len(names), n)
	}
}

func TestListingCutShortIsAnError(t *testing.T) {
	st, _, inject := start(t)
	inject("list-type", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>")
	})
	if _, err := st.List(t.Context(), ""); err == nil {
		t.Fatal("a truncated listing passed for a whole one")
	}
}

func TestBadURL(t *testing.T) {
	s3test.Start(t, nil)
	for _, url := range []string{"", "bucket/prefix", "s3://", "s3:///prefix", "s3://bucket/../x", "s3://bucket/a//b"} {
		if _, err := s3store.New(t.Context(), url); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestPrefixesAreApart(t *testing.T) {
	server := s3test.Start(t, nil)
	must(t, open(t, server.URL+"/db2").Put(t.Context(), "a", nil))
	for url, want := range map[string]string{"/db": "[]", "/db2/": "[{a 0}]", "": "[{db2/a 0}]"} {
		got, err := open(t, server.URL+url).List(t.Context(), "")
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q lists %v, %v; want %s", url, got, err, want)
		}
	}
}

func TestOnlyAMissingKeyIsNotFound(t *testing.T) {
	st, _, inject := start(t)
	for _, m := range []mishap{refuse(404, "NoSuchBucket"), refuse(404, ""), refuse(403, "AccessDenied")} {
		inject("GET", m)
		if _, err := st.Get(t.Context(), "a"); err == nil || errors.Is(err, store.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
	inject("PUT", refuse(507, "StorageFull"))
	if err := st.Put(t.Context(), "a", nil); !errors.Is(err, store.ErrNoSpace) {
		t.Errorf("got %v, want ErrNoSpace", err)
	}
}

func TestCreateRetriesRefusals(t *testing.T) {
	st, server, inject := start(t)
	inject("PUT", refuse(409, "ConditionalRequestConflict"), refuse(429, "TooManyRequests"), refuse(503, "SlowDown"))
	must(t, st.Create(t.Context(), "a", []byte("data")))
	if n := server.Requests.Load(); n != 4 {
		t.Errorf("%d requests, want 4", n)
	}
	if got, err := st.Get(t.Context(), "a"); string(got) != "data" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCreateIsAtMostOnce(t *testing.T) {
	st, server, inject := start(t)
	for name, m := range map[string]mishap{"lost": loseReply, "500": applyThen500} {
		must(t, st.Put(t.Context(), "warm", nil)) // net/http is readier to resend on a reused connection
		server.Requests.Store(0)
		inject("PUT", m)
		if err := st.Create(t.Context(), name, []byte("data")); err == nil || errors.Is(err, store.ErrExist) {
			t.Errorf("%s: got %v, want an error that leaves the outcome open", name, err)
		}
		if n := server.Requests.Load(); n != 1 {
			t.Errorf("%s: %d requests, want 1", name, n)
		}
		if got, err := st.Get(t.Context(), name); string(got) != "data" {
			t.Errorf("%s: read back %q, %v", name, got, err)
		}
	}
}

func TestOtherRequestsAreRetried(t *testing.T) {
	st, _, inject := start(t)
	ctx, data := t.Context(), bytes.Repeat([]byte("data"), 1000)
	for name, call := range map[string]func() error{
		"Put":    func() error { return st.Put(ctx, "a", data) },
		"Upload": func() error { return st.Upload(ctx, "a", writeAll(data)) },
		"Delete": func() error { return st.Delete(ctx, "b") },
		"List":   func() error { _, err := st.List(ctx, ""); return err },
	} {
		inject("", refuse(409, "Conflict"), refuse(429, ""), applyThen500, loseReply)
		if err := call(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	inject("", applyThen500, breakOff, breakOff)
	if got, err := st.Get(ctx, "a"); !bytes.Equal(got, data) {
		t.Errorf("Get: %d bytes, %v", len(got), err)
	}
	inject("", breakOff)
	p := make([]byte, 2000)
	if err := st.ReadAt(ctx, "a", p, 1); err != nil || !bytes.Equal(p, data[1:2001]) {
		t.Errorf("ReadAt: %v", err)
	}
}

func TestStalledReplyIsRetried(t *testing.T) {
	writer, server, inject := start(t)
	ctx, data := t.Context(), bytes.Repeat([]byte("data"), 1000)
	must(t, writer.Put(ctx, "a", data))
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient().WithReadTimeout(200*time.Millisecond)))
	must(t, err)
	st, err := s3store.New(ctx, writer.String(), s3store.WithConfig(cfg))
	must(t, err)
	defer st.Close()
	stall := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		whole := httptest.NewRecorder()
		server.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	before := server.Requests.Load()
	inject("", stall)
	if got, err := st.Get(ctx, "a"); !bytes.Equal(got, data) {
		t.Errorf("Get: %d bytes, %v", len(got), err)
	}
	inject("", stall)
	if got, err := st.List(ctx, ""); len(got) != 1 {
		t.Errorf("List: %v, %v", got, err)
	}
	if n := server.Requests.Load() - before; n < 4 {
		t.Errorf("two calls that stalled took %d requests", n)
	}
}

func TestIgnoredRangeIsAnError(t *testing.T) {
	st, _, inject := start(t)
	must(t, st.Put(t.Context(), "a", []byte("0123456789")))
	inject("GET", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Header.Del("Range")
		server.ServeHTTP(w, r)
	})
	if err := st.ReadAt(t.Context(), "a", make([]byte, 2), 5); err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %v", err)
	}
}

func writeAll(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func TestMultipartMishaps(t *testing.T) {
	st, _, inject := start(t)
	ctx, data := t.Context(), make([]byte, 8<<20+1)

	inject("POST uploadId", loseReply)
	must(t, st.Upload(ctx, "completed", writeAll(data)))

	var aborted atomic.Bool
	inject("uploadId", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		inject("DELETE", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			aborted.Store(true)
			server.ServeHTTP(w, r)
		})
		refuse(403, "AccessDenied")(w, r, server)
	})
	if err := st.Upload(ctx, "refused", writeAll(data)); !strings.Contains(fmt.Sprint(err), "AccessDenied") || !aborted.Load() {
		t.Errorf("got %v, aborted: %v", err, aborted.Load())
	}
	if got, err := st.List(ctx, ""); fmt.Sprint(got) != "[{completed 8388609}]" {
		t.Errorf("stored %v, %v", got, err)
	}
}

func TestWarmPoolOpensNoConnection(t *testing.T) {
	const parallel = 64
	st, server, inject := start(t)
	must(t, st.Put(t.Context(), "a", []byte("0123456789")))
	calls := []func(context.Context) error{
		func(ctx context.Context) error { _, err := st.Get(ctx, "a"); return err },
		func(ctx context.Context) error {
			_, err := st.Get(ctx, "missing")
			return unless(err, store.ErrNotFound)
		},
		func(ctx context.Context) error { return st.ReadAt(ctx, "a", make([]byte, 2), 1) },
		func(ctx context.Context) error { return unless(st.Create(ctx, "a", []byte("x")), store.ErrExist) },
		func(ctx context.Context) error { return st.Delete(ctx, "missing") },
		func(ctx context.Context) error { _, err := st.List(ctx, ""); return err },
		func(ctx context.Context) error { return st.Put(ctx, "b", []byte("x")) },
	}
	var warm int64
	for i, call := range append(calls, calls[0]) {
		// No request is answered until all have arrived.
		var arrived sync.WaitGroup
		arrived.Add(parallel)
		meet := make([]mishap, parallel)
		for i := range meet {
			meet[i] = func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				arrived.Done()
				arrived.Wait()
				server.ServeHTTP(w, r)
			}
		}
		inject("", meet...)
		var g errgroup.Group
		for range parallel {
			g.Go(func() error { return call(t.Context()) })
		}
		must(t, g.Wait())
		if i == 0 {
			warm = server.Connections.Load()
		} else if n := server.Connections.Load(); n > warm+parallel/4 { // net/http drops one whose writer is slow to report
			t.Fatalf("round %d: %d connections, after %d when warm", i, n, warm)
		}
	}
}

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return fmt.Errorf("got %q, want %w", fmt.Sprint(err), expected)
}
