// Package process runs a program that answers requests in JSON lines, and says
// what went wrong when it dies, hangs or writes anything else.
package process

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"time"
	"unicode/utf8"
)

// grace is how long a program has to end once it is told to, and how long its
// children may keep its output open after it has ended.
const grace = 2 * time.Second

// Options say what to run.
type Options struct {
	Command []string
	// Timeout is the time for one reply, and for the exit after the last.
	Timeout time.Duration
	// Kinds are the kinds of error that a reply may name, with what each matches.
	Kinds map[string]error
	// Trace, if set, gets each line of the three streams, one at a time.
	Trace func(line string)
}

// Args are the members of a request, other than its id and its call.
type Args map[string]any

// A Process is one run of the program. It takes calls from many goroutines.
type Process struct {
	Options
	stdin  io.WriteCloser
	stdout lines
	stderr tail
	stop   context.CancelFunc
	// ended is closed once the program is gone, its output has been read to the
	// end, and exit is set.
	ended chan struct{}
	exit  error

	sending sync.Mutex // keeps requests whole, and in the order of their ids
	lastID  int
	tracing sync.Mutex

	mu      sync.Mutex
	waiting map[int]*request
	broken  *Error // the first fault; the others follow from it
}

// A request waits for its reply. Whoever takes it from Process.waiting sends that.
type request struct {
	line  []byte
	reply chan reply
}

type reply struct {
	ID     *int            `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *string         `json:"error"`
	Kind   string          `json:"kind"`
}

// A refusal is an error that the program gave as its reply.
type refusal struct {
	text string
	kind error
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

// Start runs the program in a process group of its own, which ends with it.
func Start(o Options) (*Process, error) {
	ctx, stop := context.WithCancel(context.Background())
	p := &Process{Options: o, stop: stop, ended: make(chan struct{}), waiting: map[int]*request{}}
	p.stdout = lines{limit: longestLine, each: p.receive}
	cmd := exec.CommandContext(ctx, o.Command[0], o.Command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, grace
	if o.Trace != nil {
		traced := &lines{limit: tailBytes, each: func(line []byte, _ bool) { p.trace("!", line) }}
		cmd.Stderr = io.MultiWriter(&p.stderr, traced)
	}
	killGroup := isolate(cmd)
	var err error
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("starting the adapter: %w", err)
	}
	go func() {
		defer stop()
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			p.exit = err
		}
		killGroup()
		close(p.ended)
	}()
	return p, nil
}

// Call sends a request and hands the result in its reply to accept. The error is
// the one in the reply, or an [*Error] after which the process is gone. It is the
// latter when accept fails, or ctx ends first.
func (p *Process) Call(ctx context.Context, call string, args Args, accept func(json.RawMessage) error) error {
	// Ending the program also ends a write to it that is blocked.
	timer := time.AfterFunc(p.Timeout, func() { p.fail(p.silence(), nil) })
	defer timer.Stop()
	unwatch := context.AfterFunc(ctx, func() { p.fail("was stopped: "+ctx.Err().Error(), nil) })
	defer unwatch()

	req, err := p.send(call, args)
	if err != nil {
		return err
	}
	var r reply
	select {
	case r = <-req.reply:
	case <-p.ended:
		if len(req.reply) == 0 {
			return p.verdict()
		}
		r = <-req.reply
	}
	if r.Error != nil {
		return refusal{*r.Error, p.Kinds[r.Kind]}
	}
	if err := accept(r.Result); err != nil {
		p.fail(fmt.Sprintf("gave a wrong kind of result (%v): %s", err, excerpt(r.Result)), req)
		return p.verdict()
	}
	return nil
}

func (p *Process) send(call string, args Args) (*request, error) {
	var members bytes.Buffer
	enc := json.NewEncoder(&members)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(args); err != nil {
		return nil, fmt.Errorf("encoding a request to %s: %w", call, err)
	}

	p.sending.Lock()
	defer p.sending.Unlock()
	p.lastID++
	req := &request{fmt.Appendf(nil, `{"id":%d,"call":%q`, p.lastID, call), make(chan reply, 1)}
	if len(args) == 0 {
		req.line = append(req.line, "}\n"...)
	} else {
		req.line = append(append(req.line, ','), members.Bytes()[1:]...)
	}
	p.mu.Lock()
	p.waiting[p.lastID] = req
	p.mu.Unlock()
	p.trace(">", req.line)
	_, _ = p.stdin.Write(req.line) // the program's exit or its silence tells more
	return req, nil
}

// receive hands a line of standard output to the request that it answers.
func (p *Process) receive(line []byte, whole bool) {
	p.trace("<", line)
	var r reply
	var err error
	switch {
	case !whole:
		err = fmt.Errorf("it is over %d MiB long", longestLine>>20)
	case !utf8.Valid(line):
		err = errors.New("it is not UTF-8")
	case !json.Valid(line):
		err = notJSON(line)
	default:
		err = Decode(line, &r)
	}
	if err == nil {
		err = p.deliver(r)
	}
	if err != nil {
		p.fail(fmt.Sprintf("wrote a line that is no reply (%v): %s", err, excerpt(line)), nil)
	}
}

func (p *Process) deliver(r reply) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.broken != nil:
	case r.ID == nil:
		return errors.New(`it has no "id"`)
	case p.waiting[*r.ID] == nil:
		return errors.New("no request with that id is waiting")
	case r.Error == nil && r.Result == nil:
		return errors.New(`it has neither "result" nor "error"`)
	case r.Kind != "" && p.Kinds[r.Kind] == nil:
		return fmt.Errorf(`its "kind" is none of %q`, slices.Sorted(maps.Keys(p.Kinds)))
	default:
		p.waiting[*r.ID].reply <- r
		delete(p.waiting, *r.ID)
	}
	return nil
}

func (p *Process) silence() string {
	if n := p.stdout.unfinished.Load(); n > 0 {
		return fmt.Sprintf("gave no reply in %v, but %d bytes with no newline after them", p.Timeout, n)
	}
	return fmt.Sprintf("gave no reply in %v (it is stuck, or did not flush its output)", p.Timeout)
}

// Abort ends the program for a fault that its caller has found, unless it is
// broken already. The text goes on from "the adapter".
func (p *Process) Abort(what string) { p.fail(what, nil) }

// fail ends the program for a fault in answering req, or else the oldest request.
func (p *Process) fail(what string, req *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blame(&Error{what: what}, req)
	p.stop()
}

// blame needs p.mu.
func (p *Process) blame(e *Error, req *request) {
	if p.broken != nil {
		return
	}
	if req == nil && len(p.waiting) > 0 {
		req = p.waiting[slices.Min(slices.Collect(maps.Keys(p.waiting)))]
	}
	if req != nil {
		e.request = excerpt(req.line)
	}
	e.stderr = &p.stderr
	p.broken = e
}

// verdict waits for the program to end, and says why it did.
func (p *Process) verdict() *Error {
	<-p.ended
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blame(&Error{what: fmt.Sprintf("ended (%v)", cmp.Or(p.exit, errors.New("exit status 0"))), Died: true}, nil)
	return p.broken
}

// Broken returns the fault that has ended the program, or nil.
func (p *Process) Broken() *Error {
	p.mu.Lock()
	broken := p.broken
	p.mu.Unlock()
	if broken != nil {
		<-p.ended
	}
	return broken
}

// Close ends the program's input, and waits until it and its children are gone.
// It returns the program's first fault, which may be in how it ended.
func (p *Process) Close() *Error {
	timer := time.AfterFunc(p.Timeout, func() { p.fail(fmt.Sprintf("did not exit in %v after its input ended", p.Timeout), nil) })
	defer timer.Stop()
	_ = p.stdin.Close() // it is closed already if the program has ended
	<-p.ended
	if p.exit != nil {
		return p.verdict()
	}
	return p.Broken()
}

func (p *Process) trace(mark string, line []byte) {
	if p.Trace != nil {
		p.tracing.Lock()
		defer p.tracing.Unlock()
		p.Trace(mark + " " + string(bytes.TrimRight(line, "\r\n")))
	}
}

// Decode is [json.Unmarshal], but refuses unknown members, which would hide a
// misspelt one, and names no Go type in its errors.
func Decode(text []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields()
	dec.UseNumber()
	err := dec.Decode(into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && e.Field != "" {
		return fmt.Errorf("unexpected %s in %q", e.Value, e.Field)
	} else if ok {
		return fmt.Errorf("unexpected %s", e.Value)
	}
	return err
}
