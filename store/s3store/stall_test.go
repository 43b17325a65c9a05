package s3store_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/freshet-db/freshet/store/s3store"
)

func TestStalledUploadIsRetried(t *testing.T) {
	writer, _, inject := start(t)
	ctx, data := t.Context(), make([]byte, 32<<20) // more than the sockets hold
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient().WithReadTimeout(time.Second)))
	must(t, err)
	st, err := s3store.New(ctx, writer.String(), s3store.WithConfig(cfg))
	must(t, err)
	defer st.Close()
	inject("PUT", func(http.ResponseWriter, *http.Request, http.Handler) { <-ctx.Done() })
	must(t, st.Put(ctx, "a", data))
	must(t, writer.ReadAt(ctx, "a", make([]byte, 1), int64(len(data)-1)))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type reader func([]byte) (int, error)

func (f reader) Read(p []byte) (int, error) { return f(p) }

func reply(body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(body), ContentLength: -1}, nil
}

// The client here is the caller's own, and has no limits of its own.
func TestEveryStallEndsTheCall(t *testing.T) {
	silent := func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	headerOnly := func(r *http.Request) (*http.Response, error) {
		return reply(reader(func([]byte) (int, error) {
			<-r.Context().Done()
			return 0, r.Context().Err()
		}))
	}
	for name, c := range map[string]struct {
		server   roundTripper
		call     func(*testing.T, *s3store.Store) error
		attempts int64
	}{
		"Put":    {silent, func(t *testing.T, st *s3store.Store) error { return st.Put(t.Context(), "a", []byte("x")) }, 3},
		"Create": {silent, func(t *testing.T, st *s3store.Store) error { return st.Create(t.Context(), "a", []byte("x")) }, 1},
		"Delete": {silent, func(t *testing.T, st *s3store.Store) error { return st.Delete(t.Context(), "a") }, 3},
		"Get":    {headerOnly, func(t *testing.T, st *s3store.Store) error { _, err := st.Get(t.Context(), "a"); return err }, 3},
		"List":   {headerOnly, func(t *testing.T, st *s3store.Store) error { _, err := st.List(t.Context(), ""); return err }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var attempts atomic.Int64
				st, err := s3store.New(t.Context(), "s3://bucket", through(roundTripper(func(r *http.Request) (*http.Response, error) {
					attempts.Add(1)
					return c.server(r)
				})))
				must(t, err)
				if err := c.call(t, st); !errors.Is(err, os.ErrDeadlineExceeded) || attempts.Load() != c.attempts {
					t.Errorf("after %d attempts: %v", attempts.Load(), err)
				}
			})
		})
	}
}

func TestSlowTransferIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowly := func(r io.Reader) io.Reader {
			return reader(func(p []byte) (int, error) {
				time.Sleep(25 * time.Second)
				return r.Read(p[:1])
			})
		}
		var stored []byte
		st, err := s3store.New(t.Context(), "s3://bucket", through(roundTripper(func(r *http.Request) (_ *http.Response, err error) {
			if r.Method == http.MethodGet {
				return reply(slowly(strings.NewReader(string(stored))))
			}
			if stored, err = io.ReadAll(slowly(r.Body)); err != nil || r.Context().Err() != nil {
				return nil, errors.Join(err, r.Context().Err())
			}
			return reply(http.NoBody)
		})))
		must(t, err)
		const data = "some minutes of bytes"
		must(t, st.Put(t.Context(), "a", []byte(data)))
		if got, err := st.Get(t.Context(), "a"); string(got) != data {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
