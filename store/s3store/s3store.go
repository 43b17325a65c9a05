// Package s3store is a [store.Store] on Amazon S3, or on a compatible service
// that honours If-None-Match on PutObject.
//
// It needs the permissions s3:GetObject, s3:PutObject, s3:DeleteObject,
// s3:AbortMultipartUpload and s3:ListBucket; without the last, S3 reports a
// missing object as forbidden. Give the bucket a lifecycle rule that aborts
// incomplete multipart uploads, which a killed process leaves behind unlisted.
package s3store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/store"
)

// A Store is the objects under one prefix of a bucket. All its requests share
// one pool of connections.
type Store struct {
	client    *s3.Client
	transport *http.Transport // nil if the caller brought a client
	bucket    string
	prefix    string // empty, or ends in a slash
	checksums bool
}

var _ store.Store = (*Store)(nil)

// New returns the store at s3://bucket/prefix, without sending it a request.
// It reads the standard AWS variables and files. With AWS_ENDPOINT_URL or
// another custom endpoint, it names the bucket in the path, unless
// [WithVirtualHost] says otherwise.
func New(ctx context.Context, url string, opts ...Option) (*Store, error) {
	rest, ok := strings.CutPrefix(url, "s3://")
	bucket, dir, _ := strings.Cut(rest, "/")
	prefix, err := disk.CheckDir(dir)
	if !ok || bucket == "" || err != nil {
		return nil, errs.Invalid("%q is not of the form s3://bucket/prefix", url)
	}
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	s := &Store{bucket: bucket, prefix: prefix, checksums: o.checksums}
	if s.client, s.transport, err = newClient(ctx, o); err != nil {
		return nil, fmt.Errorf("configure %s: %w", url, err)
	}
	return s, nil
}

// String returns the store's URL.
func (s *Store) String() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }

// Close closes the idle connections, which otherwise time out.
func (s *Store) Close() error {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return nil
}

func (s *Store) key(name string) (*string, error) {
	return aws.String(s.prefix + name), disk.CheckName(name)
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	var buf bytes.Buffer
	err := s.download(ctx, name, nil, func(out *s3.GetObjectOutput) error {
		buf.Reset()
		// The length is only a claim until the bytes arrive.
		buf.Grow(int(min(max(aws.ToInt64(out.ContentLength), 0), 256<<20)) + bytes.MinRead)
		_, err := buf.ReadFrom(out.Body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

// ReadAt implements [store.Store], with one ranged request.
func (s *Store) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if off < 0 {
		return errs.Invalid("read %s at the negative offset %d", name, off)
	}
	span := fmt.Sprintf("%d-%d", off, uint64(off)+uint64(max(len(p), 1))-1)
	var got string
	err := s.download(ctx, name, aws.String("bytes="+span), func(out *s3.GetObjectOutput) error {
		got = aws.ToString(out.ContentRange)
		if strings.HasPrefix(got, "bytes "+span+"/") {
			if _, err := io.ReadFull(out.Body, p); err != nil {
				return err
			}
		}
		// A connection is reused only after the end of the body.
		_, _ = io.CopyN(io.Discard, out.Body, 64<<10)
		return nil
	})
	switch {
	case err != nil && status(err) != http.StatusRequestedRangeNotSatisfiable:
		return err
	case len(p) == 0, strings.HasPrefix(got, "bytes "+span+"/"):
		return nil
	case err != nil, strings.HasPrefix(got, fmt.Sprintf("bytes %d-", off)):
		return fmt.Errorf("read %s/%s: %w", s, name, io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("read %s/%s: the server answered the range %s with %q", s, name, span, got)
}

// download gets an object, and gets it again if the body breaks off, which the
// SDK leaves to its callers.
func (s *Store) download(ctx context.Context, name string, span *string, read func(*s3.GetObjectOutput) error) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: key, Range: span})
		if err != nil {
			return s.explain("read", name, err)
		}
		err = read(out)
		out.Body.Close()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case stalledForGood(attempt, err):
			return s.explain("read", name, err)
		case attempt == maxAttempts:
			// Not wrapped: io.ErrUnexpectedEOF would say that the object is short.
			return fmt.Errorf("read %s/%s: the reply broke off: %s", s, name, err.Error())
		}
	}
}

// Create implements [store.Store]. It tries again only after a refusal that
// shows that nothing was stored.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, name, data, aws.String("*"), func(o *s3.Options) { o.Retryer = atMostOnce })
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, name, data, nil)
}

func (s *Store) put(ctx context.Context, name string, data []byte, ifNoneMatch *string, opts ...func(*s3.Options)) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	in := &s3.PutObjectInput{Bucket: &s.bucket, Key: key, Body: bytes.NewReader(data), ContentMD5: s.checksum(data), IfNoneMatch: ifNoneMatch}
	_, err = s.client.PutObject(ctx, in, opts...)
	return s.explain("write", name, err)
}

// checksum returns the Content-MD5 of data, if the store sends one. Unlike the
// newer checksums, it needs no trailer and no change to a multipart upload.
func (s *Store) checksum(data []byte) *string {
	if !s.checksums {
		return nil
	}
	sum := md5.Sum(data)
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	_, err = s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: key})
	if isMissing(err) {
		return nil
	}
	return s.explain("delete", name, err)
}

// List implements [store.Store], with one request for each 1,000 objects.
func (s *Store) List(ctx context.Context, dir string) ([]store.Object, error) {
	prefix, err := disk.CheckDir(dir)
	if err != nil {
		return nil, err
	}
	var objects []store.Object
	in := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: aws.String(s.prefix + prefix)}
	for {
		page, err := s.client.ListObjectsV2(ctx, in)
		if err != nil {
			return nil, s.explain("list", prefix, err)
		}
		for _, o := range page.Contents {
			// Consoles leave markers for folders, which are no objects of ours.
			if name, ok := strings.CutPrefix(aws.ToString(o.Key), s.prefix); ok && disk.CheckName(name) == nil {
				objects = append(objects, store.Object{Name: name, Size: aws.ToInt64(o.Size)})
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return objects, nil
		}
		// The SDK's paginator would take this for the end, and a short listing loses data.
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return nil, fmt.Errorf("list %s/%s: the server cut the listing short and gave no way to go on", s, prefix)
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}
