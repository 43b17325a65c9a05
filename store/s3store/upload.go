package s3store

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/internal/base/errs"
)

const (
	partSize      = 8 << 20
	partsInFlight = 3
	maxParts      = 10_000 // S3's limit
)

// Upload implements [store.Store]. Up to 8 MiB take one request. More goes in
// parts, through at most 32 MiB of buffers, up to 78 GiB.
func (s *Store) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	partCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	u := &upload{store: s, name: name, key: key, ctx: partCtx, cancel: cancel, free: make(chan []byte, partsInFlight+1)}
	u.senders.SetLimit(partsInFlight)

	err = write(u)
	err = cmp.Or(err, context.Cause(partCtx))
	if err == nil && u.id == nil {
		return s.Put(ctx, name, u.buf)
	}
	if err == nil {
		err = u.finish()
	}
	if err != nil && u.id != nil {
		u.abort(err)
	}
	return err
}

// An upload is a writer that becomes a multipart upload once it has more than a part.
type upload struct {
	store   *Store
	name    string
	key, id *string
	ctx     context.Context // ends with the first failure
	cancel  context.CancelCauseFunc
	senders errgroup.Group
	parts   []*types.CompletedPart
	size    int64
	buf     []byte
	free    chan []byte
}

func (u *upload) Write(p []byte) (done int, err error) {
	for done < len(p) {
		if len(u.buf) == partSize {
			u.send()
			select {
			case u.buf = <-u.free:
			default:
				u.buf = make([]byte, 0, partSize)
			}
		}
		if err := context.Cause(u.ctx); err != nil {
			return done, err
		}
		n := min(len(p)-done, partSize-len(u.buf))
		u.buf = append(u.buf, p[done:done+n]...)
		done += n
		u.size += int64(n)
	}
	return done, nil
}

// send starts to upload the buffer as the next part.
func (u *upload) send() {
	s, data := u.store, u.buf
	if len(u.parts) == maxParts {
		u.cancel(errs.Invalid("%s/%s is over the limit of %d bytes", s, u.name, int64(maxParts*partSize)))
		return
	}
	if u.id == nil {
		out, err := s.client.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{Bucket: &s.bucket, Key: u.key})
		if err != nil {
			u.cancel(s.explain("write", u.name, err))
			return
		}
		u.id = aws.String(aws.ToString(out.UploadId))
	}
	part := &types.CompletedPart{PartNumber: aws.Int32(int32(len(u.parts) + 1))}
	u.parts = append(u.parts, part)
	u.senders.Go(func() error {
		out, err := s.client.UploadPart(u.ctx, &s3.UploadPartInput{
			Bucket: &s.bucket, Key: u.key, UploadId: u.id, PartNumber: part.PartNumber,
			Body: bytes.NewReader(data), ContentMD5: s.checksum(data),
		})
		if err != nil {
			u.cancel(s.explain("write", u.name, err))
			return nil
		}
		part.ETag = out.ETag
		u.free <- data[:0]
		return nil
	})
}

func (u *upload) finish() error {
	u.send()
	_ = u.senders.Wait() // they report through the context
	if err := context.Cause(u.ctx); err != nil {
		return err
	}
	s, whole := u.store, &types.CompletedMultipartUpload{}
	for _, part := range u.parts {
		whole.Parts = append(whole.Parts, *part)
	}
	_, err := s.client.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &s.bucket, Key: u.key, UploadId: u.id, MultipartUpload: whole,
	})
	if code(err) == "NoSuchUpload" {
		// An attempt whose reply was lost may have completed it.
		head, headErr := s.client.HeadObject(u.ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: u.key})
		if headErr == nil && aws.ToInt64(head.ContentLength) == u.size {
			return nil
		}
	}
	return s.explain("write", u.name, err)
}

// abort frees the parts if it can, also after the caller's context has ended.
func (u *upload) abort(cause error) {
	u.cancel(cause)
	_ = u.senders.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
	defer cancel()
	_, _ = u.store.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.store.bucket, Key: u.key, UploadId: u.id})
}
