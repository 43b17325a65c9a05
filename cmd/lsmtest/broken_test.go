package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
)

func TestDeathIsShrunk(t *testing.T) {
	t.Parallel()
	adapter := adapterWith("-on", `"kind":"delete"`, "-log", "first\n"+strings.Repeat("noise\n", 50)+"out of \x1b[2Jluck\x9b\n", "-then", "exit")
	got := execute(t.Context(), words("run"), adapter)
	got.want(t, 1, "step 1: the adapter ended (exit status 3)\n  request: {\"id\":", `"call":"write"`,
		"the end of its standard error:\n    noise", `    out of \x1b[2Jluck\x9b`, ")\ndelete t {")
	if strings.Contains(got.stderr, "first") || strings.Count(got.stderr, "the adapter") != 1 {
		t.Errorf("it says too much:\n%s", got.stderr)
	}
}

func TestBabbleIsNamed(t *testing.T) {
	t.Parallel()
	path := scriptFile(t, "lsmtest 1\ntable t (id int64, vec vector 2) key (id) index vector vec\n"+
		"put t {id=1 vec=[0 0]}\ncount t\nsearch t vec [0 0] top 1 graph")
	for _, c := range []struct{ call, say, want string }{
		{"hello", "Welcome\x1b]0;title\a", `it is not JSON; logs belong on standard error): Welcome\x1b]0;title\a`},
		{"hello", "\xff", `it is not UTF-8): \xff`},
		{"hello", strings.Repeat("x", 1000), "xxx... (1000 bytes)"},
		{"count", `{"id":ID,"result":[` + strings.Repeat("1,", 500) + `NaN]}`, "'N' looking for beginning of value, at the end of ,1,1,"},
		{"hello", `{"id":ID,`, `it is not JSON: unexpected end of JSON input, at the end of {"id":1,`},
		{"hello", `[1]`, "unexpected array"},
		{"hello", `{"result":null}`, `it has no "id"`},
		{"hello", `{"id":99,"result":null}`, "no request with that id is waiting"},
		{"hello", `{"id":ID}`, `neither "result" nor "error"`},
		{"hello", `{"id":ID,"rows":[]}`, `unknown field "rows"`},
		{"hello", `{"id":ID,"error":"x","kind":"busy"}`, `"kind" is none of ["conflict" "expired" "overflow" "too-many-groups" "unknown-outcome"]`},
		{"hello", `{"id":ID,"result":{"protocol":2}}`, `"protocol" must be 1`},
		{"hello", `{"id":ID,"result":{"protocol":1,"capabilities":["flsuh"]}}`, `no capability is called "flsuh"`},
		{"hello", `{"id":ID,"result":{"protocol":1,"capabilities":["catalog"]}}`, "only for adapters in Go"},
		{"hello", `{"id":ID,"result":{"protocol":1,"capabilities":["faults"]}}`, `"faults" needs "reopen"`},
		{"hello", `{"id":ID,"result":{"protocol":1,"recall_floor":80}}`, "from 0 to 1"},
		{"write", `{"id":ID,"result":true}`, "wrong kind of result (unexpected bool)"},
		{"count", `{"id":ID,"result":null}`, "unexpected null"},
		{"count", `{"id":ID,"result":"1"}`, "unexpected string"},
	} {
		got := execute(t.Context(), words("replay", path),
			adapterWith("-offers=count search", "-on", `"call":"`+c.call+`"`, "-say", c.say+"\n", "-log", "last words"))
		got.want(t, 1, c.want, `"call":"`+c.call+`"`, "\n    last words")
	}
}

func TestWrongResultsAreNamed(t *testing.T) {
	t.Parallel()
	path := scriptFile(t, "lsmtest 1\ntable t (id int64, vec vector 2) key (id) index vector vec\n"+
		"put t {id=1 vec=[0 0]}\nsearch t vec [0 0] top 1")
	for _, c := range []struct{ call, reply, want string }{
		{"hello", `"error":"no licence"`, "answered hello with an error: no licence"},
		{"open", `"error":"no \u001b[31mserver"`, `opening an engine: no \x1b[31mserver`},
		{"write", `"error":"busy","kind":"conflict"`, "want no conflict, got: busy"},
		{"scan", `"result":[{"id":1.5}]`, "1.5 is no value"},
		{"search", `"result":[{"row":{"id":1}}]`, `a hit needs a "row" and a "score"`},
		{"search", `"result":[{"row":{"id":1,"vec":{"$vector":[0,0]}},"score":{"$float":"nan"}}]`, "has NaN, want 0"},
	} {
		adapter := adapterWith("-offers=search", "-on", `"call":"`+c.call+`"`, "-say", `{"id":ID,`+c.reply+"}\n")
		execute(t.Context(), words("replay", path), adapter).want(t, 1, c.want)
	}
}

func TestCallThatMustNotFail(t *testing.T) {
	t.Parallel()
	path := scriptFile(t, "lsmtest 1\ntable t (id int64) key (id)\nfail at 1 during put t {id=1}")
	adapter := adapterWith("-engine=freshet", "-on", `"disarm"`, "-say", `{"id":ID,"error":"not armed"}`+"\n")
	execute(t.Context(), words("replay", path), adapter).want(t, 1, "answered disarm, which must not fail, with an error: not armed")
}

func TestBabblerIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), words("run --trace"), adapterWith("-on", `"kind":"delete"`, "-say", "deleting\n"))
	got.want(t, 1, "no reply (it is not JSON", "\nlsmtest 1")
	if n := strings.Count(got.stderr, `"call":"hello"`); n != 1 {
		t.Errorf("it was greeted %d times", n)
	}
}

func TestFaultsAfterTheLastReply(t *testing.T) {
	t.Parallel()
	line := words("run --histories 1 --no-scenarios")
	execute(t.Context(), line, adapterWith("-on=EOF", "-then=exit")).want(t, 1, "ended (exit status 3)")
	execute(t.Context(), line, adapterWith("-on=EOF", "-say=bye\n")).want(t, 1, "no reply", "bye")
}

func TestHang(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), words("run --timeout 1ms"), adapterWith("-on=hello", "-then=hang"))
	got.want(t, 1, "gave no reply in 1ms", `request: {"id":1,"call":"hello","protocol":1}`)

	// The timeout is cut only once the adapter has replied and hangs, so a slow machine changes nothing.
	ignore := func(json.RawMessage) error { return nil }
	for want, last := range map[string]func(*process.Process) error{
		// Nobody reads this request, and no pipe has room for it.
		"gave no reply in 1ms": func(p *process.Process) error {
			return p.Call(t.Context(), "get", process.Args{"table": strings.Repeat("t", 4<<20)}, ignore)
		},
		"did not exit in 1ms": func(p *process.Process) error { return p.Close() },
	} {
		adapter := adapterWith("-on=hello", "-log=stuck", `-say={"id":ID,"result":null}`+"\n", "-then=hang")
		p := must(process.Start(process.Options{Command: adapter, Timeout: time.Hour}))
		check(p.Call(t.Context(), "hello", nil, ignore))
		p.Timeout = time.Millisecond
		if text := last(p).Error(); !strings.Contains(text, want) || !strings.HasSuffix(text, "\n    stuck") {
			t.Errorf("want %q, got %s", want, text)
		}
	}
}

func TestNoChildIsLeft(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no process groups")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		flags  []string
		status int
		text   string
	}{
		"passed":      {nil, 0, "1 histories"},
		"dead":        {words("-on=open -then=exit"), 1, "exit status 3"},
		"babbling":    {words("-on=open -then=hang", "-say=?\n"), 1, "not JSON"},
		"interrupted": {words("-on=open -then=hang"), 1, "lsmtest: interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			witness := must(net.Listen("tcp", "127.0.0.1:0"))
			defer witness.Close()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			done := make(chan outcome)
			adapter := adapterWith(slices.Concat(c.flags, words("-witness", witness.Addr().String()))...)
			go func() { done <- execute(ctx, words("run --histories 1 --no-scenarios"), adapter) }()
			child := must(witness.Accept())
			defer child.Close()
			if name == "interrupted" {
				interrupt()
			}
			(<-done).want(t, c.status, c.text)
			must(io.ReadAll(child)) // it ends when the child does
		})
	}
}
