package s3store_test

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store/s3store"
	"github.com/freshet-db/freshet/store/storetest"
)

// through returns a configuration whose requests all go to a client of the test's.
func through(transport http.RoundTripper) s3store.Option {
	return s3store.WithConfig(aws.Config{
		BaseEndpoint: aws.String("http://s3.test"),
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		HTTPClient:   &http.Client{Transport: transport},
	})
}

// byOptionAndVariable runs a test with a setting made each way.
func byOptionAndVariable(t *testing.T, option s3store.Option, variable string, test func(*testing.T, ...s3store.Option)) {
	t.Run("variable", func(t *testing.T) { t.Setenv(variable, "true"); test(t) })
	t.Run("option", func(t *testing.T) { test(t, option) })
}

// objectLock refuses content that comes without its checksum, as such a bucket does.
func objectLock(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sum := md5.Sum(body)
		if r.Method == http.MethodPut && r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, "<Error><Code>InvalidRequest</Code><Message>Content-MD5 is required with Object Lock</Message></Error>")
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		server.ServeHTTP(w, r)
	})
}

func TestChecksums(t *testing.T) {
	server := s3test.Start(t, objectLock)
	byOptionAndVariable(t, s3store.WithChecksums(), "FRESHET_S3_CHECKSUMS", func(t *testing.T, opts ...s3store.Option) {
		st, err := s3store.New(t.Context(), server.URL, opts...)
		must(t, err)
		defer st.Close()
		must(t, st.Create(t.Context(), t.Name(), nil))
		must(t, st.Put(t.Context(), "small", []byte("data")))
		must(t, st.Upload(t.Context(), "in parts", writeAll(make([]byte, 8<<20+1))))
	})
	err := open(t, server.URL).Put(t.Context(), "a", nil)
	if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), "FRESHET_S3_CHECKSUMS") {
		t.Errorf("without checksums: %v", err)
	}
}

func TestVirtualHost(t *testing.T) {
	byOptionAndVariable(t, s3store.WithVirtualHost(), "FRESHET_S3_VIRTUAL_HOST", func(t *testing.T, opts ...s3store.Option) {
		server := s3test.Start(t, func(server http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if bucket, ok := strings.CutSuffix(r.Host, ".s3.test"); ok {
					r.URL.Path = "/" + bucket + r.URL.Path
					server.ServeHTTP(w, r)
				} else {
					refuse(http.StatusForbidden, "SecondLevelDomainForbidden")(w, r, server)
				}
			})
		})
		loopback := strings.TrimPrefix(os.Getenv("AWS_ENDPOINT_URL"), "http://")
		pinned := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, loopback)
		}}
		defer pinned.CloseIdleConnections()
		st, err := s3store.New(t.Context(), server.URL+"/prefix", append(opts, through(pinned))...)
		must(t, err)
		must(t, storetest.Check(t.Context(), st))
	})
}

func TestBadVariable(t *testing.T) {
	server := s3test.Start(t, nil)
	t.Setenv("FRESHET_S3_CHECKSUMS", "please")
	if _, err := s3store.New(t.Context(), server.URL); !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), "FRESHET_S3_CHECKSUMS") {
		t.Errorf("got %v", err)
	}
}
