package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/freshet-db/freshet/internal/base/errs"
)

const (
	// idleConnections leaves room above a database's 64 parallel requests, for
	// uploads in parts and for several handles on one store.
	idleConnections = 256

	// The pauses between attempts are random, up to a limit that doubles from
	// firstPause: about two and a half seconds in all, on average.
	maxAttempts = 10
	firstPause  = 10 * time.Millisecond
)

var (
	atMostOnce = newRetryer(retry.NoRetryCanceledError{}, retry.IsErrorRetryableFunc(wasRefused))
	idempotent = newRetryer(append([]retry.IsErrorRetryable{
		retry.NoRetryCanceledError{}, retry.IsErrorRetryableFunc(wasRefused),
	}, retry.DefaultRetryables...)...)
)

func newClient(ctx context.Context, opts options) (*s3.Client, *http.Transport, error) {
	cfg := opts.config
	if cfg == nil {
		loaded, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
		if err != nil {
			return nil, nil, err
		}
		cfg = &loaded
	}
	var transport *http.Transport
	client := s3.NewFromConfig(*cfg, func(o *s3.Options) {
		if o.HTTPClient == nil {
			o.HTTPClient = awshttp.NewBuildableClient()
		}
		silence := maxSilence
		// The SDK's own client knows of proxies and of AWS_CA_BUNDLE.
		if base, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			transport = base.GetTransport()
			transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
			if limit, _ := base.GetReadTimeout(); limit > 0 { // which GetTransport leaves out
				silence = min(limit, silence)
			}
			o.HTTPClient = &http.Client{
				Transport:     transport,
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			}
		}
		o.HTTPClient = impatient{o.HTTPClient, silence}
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil && !opts.virtualHost
		o.Retryer, o.RetryMaxAttempts = idempotent, 0
		o.ContinueHeaderThresholdBytes = -1 // 100-continue costs a round trip
		// Freshet's formats have checksums, and many services lack the SDK's.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return client, transport, nil
}

func newRetryer(retryables ...retry.IsErrorRetryable) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		o.Retryables = retryables
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, err error) (time.Duration, error) {
			if stalledForGood(attempt, err) {
				return 0, err
			}
			return rand.N(firstPause << min(max(attempt-1, 0), maxAttempts)), nil
		})
	})
}

// wasRefused says yes to a passing failure in which nothing can have been stored.
func wasRefused(err error) aws.Ternary {
	op, _ := errors.AsType[*net.OpError](err)
	dns, _ := errors.AsType[*net.DNSError](err)
	switch {
	case dns != nil && dns.IsNotFound:
		return aws.FalseTernary
	case op != nil && op.Op == "dial",
		status(err) == http.StatusConflict,
		status(err) == http.StatusTooManyRequests,
		code(err) == "SlowDown",
		code(err) == "BadDigest",
		code(err) == "RequestTimeTooSkewed":
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

func status(err error) int {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// isMissing is not true of every 404: one from a proxy, or for the bucket, says
// nothing about the object.
func isMissing(err error) bool { return code(err) == "NoSuchKey" }

// explain names the object in an error of the SDK, and gives it its kind.
func (s *Store) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	what := fmt.Sprintf("%s %s/%s", verb, s, name)
	switch {
	case isMissing(err):
		return fmt.Errorf("%s: %w", what, errs.ErrNotFound)
	case status(err) == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", what, errs.ErrExist)
	case code(err) == "NoSuchBucket":
		return errs.Invalid("%s: the bucket does not exist", what)
	case status(err) == http.StatusMovedPermanently:
		return errs.Invalid("%s: the bucket is in another region; set AWS_REGION", what)
	case status(err) == http.StatusBadRequest && !s.checksums && strings.Contains(strings.ToLower(err.Error()), "content-md5"):
		return errs.Invalid("%s: the bucket demands checksums; set FRESHET_S3_CHECKSUMS=true: %w", what, err)
	case status(err) == http.StatusInsufficientStorage, code(err) == "QuotaExceeded":
		return errs.New(errs.ErrNoSpace, "%s: %w", what, err)
	case errors.Is(err, io.ErrUnexpectedEOF): // of a connection, not of the object
		return fmt.Errorf("%s: %s", what, err.Error())
	}
	return fmt.Errorf("%s: %w", what, err)
}

// An Option configures New.
type Option func(*options)

type options struct {
	config                 *aws.Config
	checksums, virtualHost bool
}

// WithConfig takes credentials, region, endpoint and HTTP client from cfg, in
// place of the environment. The store still sets retries and checksums, and ends
// requests that stall.
func WithConfig(cfg aws.Config) Option { return func(o *options) { o.config = &cfg } }

// WithChecksums sends Content-MD5 with all that is stored, which a bucket with
// Object Lock demands. FRESHET_S3_CHECKSUMS=true in the environment does the same.
func WithChecksums() Option { return func(o *options) { o.checksums = true } }

// WithVirtualHost names the bucket in the host of a custom endpoint, and not in
// the path. FRESHET_S3_VIRTUAL_HOST=true in the environment does the same. An
// endpoint that is an IP address cannot take it, and keeps the path.
func WithVirtualHost() Option { return func(o *options) { o.virtualHost = true } }

func newOptions(opts []Option) (o options, err error) {
	for name, setting := range map[string]*bool{"FRESHET_S3_CHECKSUMS": &o.checksums, "FRESHET_S3_VIRTUAL_HOST": &o.virtualHost} {
		if value := os.Getenv(name); value != "" {
			if *setting, err = strconv.ParseBool(value); err != nil {
				return o, errs.Invalid("%s is %q, and must be true or false", name, value)
			}
		}
	}
	for _, opt := range opts {
		opt(&o)
	}
	return o, nil
}
