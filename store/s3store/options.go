package s3store

import (
	"os"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/freshet-db/freshet/internal/base/errs"
)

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
