package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// maxSilence is how long a request may go without a byte moving, either way.
	maxSilence = time.Minute

	// A stall takes so long that one at this attempt or later ends the call, and
	// the caller hears of the trouble within minutes.
	maxStalledAttempts = 3
)

var errStalled = fmt.Errorf("the transfer stalled: %w", os.ErrDeadlineExceeded)

func stalledForGood(attempt int, err error) bool {
	return attempt >= maxStalledAttempts && errors.Is(err, errStalled)
}

// An impatient client ends a request that makes no progress. One that is merely
// slow may take as long as it needs.
type impatient struct {
	s3.HTTPClient
	limit time.Duration
}

func (c impatient) Do(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	w := &watch{ctx: ctx, cancel: cancel, limit: c.limit}
	alarm := w.arm()
	defer alarm.Stop()
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = sentBody{r.Body, alarm, c.limit}
	}
	reply, err := c.HTTPClient.Do(r)
	if err != nil {
		defer cancel(nil)
		return reply, w.explain(err)
	}
	reply.Body = receivedBody{reply.Body, w}
	return reply, nil
}

// A watch can end one request.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	limit  time.Duration
}

func (w *watch) arm() *time.Timer {
	return time.AfterFunc(w.limit, func() { w.cancel(errStalled) })
}

// explain keeps a stall from looking like the caller's cancellation, which nobody retries.
func (w *watch) explain(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && errors.Is(context.Cause(w.ctx), errStalled) {
		return fmt.Errorf("after %v of silence, %w", w.limit, errStalled)
	}
	return err
}

// A sentBody puts the alarm off at each read, which shows that the bytes before have gone.
type sentBody struct {
	io.ReadCloser
	alarm *time.Timer
	limit time.Duration
}

func (b sentBody) Read(p []byte) (int, error) {
	b.alarm.Reset(b.limit)
	return b.ReadCloser.Read(p)
}

// A receivedBody is timed only while it is being read.
type receivedBody struct {
	io.ReadCloser
	*watch
}

func (b receivedBody) Read(p []byte) (int, error) {
	defer b.arm().Stop()
	n, err := b.ReadCloser.Read(p)
	return n, b.explain(err)
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
