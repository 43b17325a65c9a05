package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/shard"
)

// shardSet runs the shard commands on the table t of one root.
type shardSet struct {
	*testing.T
	root string
}

// try returns what a command prints, or with a failure what it says.
func (s shardSet) try(verb string, stdin io.Reader, flags ...string) (string, bool) {
	stdout, stderr, status := tryCommand(s, stdin, append([]string{"shard", verb, s.root, "t", "-"}, flags...)...)
	if status != 0 {
		return stderr, false
	}
	return stdout, true
}

func (s shardSet) must(verb, rows string, flags ...string) string {
	s.Helper()
	out, ok := s.try(verb, strings.NewReader(rows), flags...)
	if !ok {
		s.Fatalf("%s %s: %s", verb, flags, out)
	}
	return out
}

func (s shardSet) refuses(cause, verb, rows string, flags ...string) {
	s.Helper()
	if out, ok := s.try(verb, strings.NewReader(rows), flags...); ok || !strings.Contains(out, cause) {
		s.Errorf("%s %s: got %q, want a failure with %q", verb, flags, out, cause)
	}
}

// begin returns the --job flag of a new job.
func (s shardSet) begin(flags ...string) string {
	s.Helper()
	return fmt.Sprint("--job=", decodeLines[struct{ Job int64 }](s, s.must("begin", `{"id":1,"v":1}`, flags...))[0].Job)
}

func (s shardSet) firstHas(want string) {
	s.Helper()
	if got := strings.TrimSpace(mustRun(s, "scan", shardLocation(s.root, 0), "t")); got != want {
		s.Errorf("the shard has %s, want %s", got, want)
	}
}

// onEachStore runs a test on a disk and on S3.
func onEachStore(t *testing.T, test func(shardSet)) {
	t.Run("disk", func(t *testing.T) { test(shardSet{t, filepath.Join(t.TempDir(), "root")}) })
	t.Run("s3", func(t *testing.T) { test(shardSet{t, s3test.Start(t, nil).URL + "/root/"}) })
}

func TestShardBegin(t *testing.T) {
	onEachStore(t, func(s shardSet) {
		const row = `{"id":1,"v":1}`
		s.refuses("--shards", "begin", row, "--key=id")
		s.refuses("--key", "begin", row, "--shards=2")
		s.refuses("a key takes", "begin", `{"id":1.5}`, "--shards=2", "--key=id")
		s.begin("--shards=3", "--key=id", "--index=v") // the failures recorded no number
		s.begin("--index=v")
		s.refuses("has 3 shards, not 4", "begin", row, "--shards=4")
		s.refuses("its key is id", "begin", row, "--key=v")
		s.refuses("without that ordered index", "begin", row, "--index=id")
		s.refuses(`no column "w"`, "begin", `{"id":1,"w":1}`)

		list := decodeLines[struct{ Location string }](s, mustRun(s, "shard", "list", s.root))
		if len(list) != 3 || len(infoOf(s.T, list[2].Location).Tables[0].Indexes) != 1 {
			s.Errorf("the shards are %v", list)
		}
		if out := mustRun(s, "shard", "list", list[0].Location); out != "" {
			s.Errorf("one database has the shards %s", out)
		}
		shardSet{s.T, list[0].Location}.refuses("needs an empty root", "begin", row, "--shards=2", "--key=id")
	})
}

func TestShardRouteAgreesWithGo(t *testing.T) {
	s := shardSet{t, t.TempDir()}
	job := s.begin("--shards=3", "--key=id")
	schema, _ := freshet.SchemaOf[struct{ ID int16 }]()
	router, err := shard.NewRouter(3, freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	if err != nil {
		t.Fatal(err)
	}
	rows, want := "v,ID\n", []string{"_shard"}
	for id := range 40 {
		n, _ := router.Key(id)
		rows, want = rows+fmt.Sprintf("0,%d.0\n", id), append(want, fmt.Sprint(n))
	}
	if got := strings.Fields(s.must("route", rows, "--format=csv")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	s.refuses(`line 2: column "id"`, "route", "{\"id\":1}\n{\"id\":null}\n")
	s.refuses("belongs to shard", "load", rows, job, "--shard=0")
	s.refuses("no shard 3", "load", rows, job, "--shard=3")
}

func TestShardLoadAppliesOnce(t *testing.T) {
	onEachStore(t, func(s shardSet) {
		first := s.begin("--shards=1", "--key=id")
		s.refuses("line 2", "load", "{\"id\":1,\"v\":1}\n{\"id\":", first, "--shard=0")
		s.must("load", `{"id":1,"v":2}`, first, "--shard=0")
		s.firstHas(`{"id":1,"v":2}`)

		// A service goes on from there. Late attempts neither undo its write nor fence it.
		db, err := (&app{stderr: &console{}}).open(s.Context(), shardLocation(s.root, 0))
		if err != nil {
			s.Fatal(err)
		}
		table, _ := db.Table("t")
		for v := range 2 {
			if err := freshet.UpsertStructs(s.Context(), table, []struct{ ID, V int64 }{{1, int64(3 + v)}}); err != nil {
				s.Fatal(err)
			}
			s.must("load", `{"id":1,"v":2}`, first, "--shard=0", "--takeover")
		}
		s.refuses("another writer", "begin", `{"id":1}`)
		if err := db.Close(); err != nil {
			s.Fatal(err)
		}
		s.firstHas(`{"id":1,"v":4}`)

		abandoned := s.begin()
		s.must("load", `{"id":1,"v":5}`, s.begin(), "--shard=0")
		s.refuses("not the last to have begun", "load", `{"id":1,"v":6}`, abandoned, "--shard=0", "--takeover")
		s.firstHas(`{"id":1,"v":5}`)
	})
}

// A speculative attempt waits for the first on a disk, and fences it on S3.
func TestShardLoadTwiceAtOnce(t *testing.T) {
	onEachStore(t, func(s shardSet) {
		const early, late = "{\"id\":1,\"v\":1}\n", "{\"id\":1,\"v\":2}\n"
		flags := []string{s.begin("--shards=1", "--key=id"), "--shard=0", "--takeover", "--wait=1m", "--input-format=jsonl"}
		start := func(stdin io.Reader) chan bool {
			done := make(chan bool, 1)
			go func() { _, ok := s.try("load", stdin, flags...); done <- ok }()
			return done
		}
		r, w := io.Pipe()
		slow := start(r)
		fmt.Fprint(w, early) // returns once the attempt has the shard
		second := start(strings.NewReader(early + late))
		if !isURL(s.root) {
			fmt.Fprint(w, late)
			w.Close()
		}
		if !<-second {
			s.Error("the second attempt failed")
		}
		if isURL(s.root) {
			fmt.Fprint(w, early)
			w.Close()
		}
		if ok := <-slow; ok == isURL(s.root) {
			s.Errorf("the first attempt's success is %v", ok)
		}
		s.firstHas(`{"id":1,"v":2}`)
	})
}

// A sender may be killed at any byte, the first too.
func TestShardLoadNeedsTheEndOfItsInput(t *testing.T) {
	s := shardSet{t, t.TempDir()}
	s.must("load", `{"id":1,"v":1}`, s.begin("--shards=1", "--key=id"), "--shard=0")
	stream := mustRun(t, "scan", shardLocation(s.root, 0), "t", "--format=arrow")
	s.must("load", `{"id":1,"v":2}`, s.begin(), "--shard=0")

	job := s.begin()
	for _, size := range []int{0, 1, 2, 3, 4, 8, len(stream) / 2, len(stream) - 8, len(stream) - 1} {
		if _, ok := s.try("load", strings.NewReader(stream[:size]), job, "--shard=0"); ok {
			t.Fatalf("%d of %d bytes completed the job", size, len(stream))
		}
	}
	s.refuses("is empty", "load", "", job, "--shard=0", "--input-format=jsonl")
	if _, said, _ := tryCommand(t, nil, "shard", "load", s.root, "t", os.DevNull, job, "--shard=0"); !strings.Contains(said, "is empty") {
		t.Errorf("of an empty pipe that has a name, it said %q", said)
	}
	s.must("load", `{"id":1,"v":3}`, job, "--shard=0")
	s.firstHas(`{"id":1,"v":3}`)
}

func TestShardLoadSparesALiveAttempt(t *testing.T) {
	looked := make(chan struct{}, 1)
	server := s3test.Start(t, func(s3 http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s3.ServeHTTP(w, r); r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "heartbeat") {
				select {
				case looked <- struct{}{}:
				default:
				}
			}
		})
	})
	s := shardSet{t, server.URL + "/root"}
	flags := []string{s.begin("--shards=1", "--key=id"), "--shard=0", "--takeover-after=1h", "--wait=1h", "--input-format=jsonl"}
	failures := make(chan string, 2)
	attempt := func(stdin io.Reader) { said, _ := s.try("load", stdin, flags...); failures <- said }
	r, w := io.Pipe()
	go func() { attempt(r); r.Close() }()
	fmt.Fprintln(w, `{"id":1,"v":1}`) // returns once the attempt has the shard
	go attempt(strings.NewReader(`{"id":1,"v":9}`))
	select {
	case <-looked:
	case said := <-failures:
		t.Fatalf("an attempt ended early: %s", said)
	}
	fmt.Fprintln(w, `{"id":1,"v":2}`)
	w.Close()
	if said := <-failures + <-failures; said != "" {
		t.Error(said)
	}
	s.firstHas(`{"id":1,"v":2}`)
}

func TestShardLoadReplacesADeadAttempt(t *testing.T) {
	s := shardSet{t, s3test.Start(t, nil).URL + "/root"}
	job := s.begin("--shards=1", "--key=id")
	dead, err := (&app{stderr: &console{out: io.Discard}}).open(s.Context(), shardLocation(s.root, 0))
	if err != nil {
		t.Fatal(err)
	}
	defer dead.Close()
	s.refuses("another writer", "load", `{"id":1,"v":2}`, job, "--shard=0")
	s.must("load", `{"id":1,"v":2}`, job, "--shard=0", "--takeover-after=60ms")
	s.firstHas(`{"id":1,"v":2}`)
}

func TestShardLoadGivesDefaults(t *testing.T) {
	s := shardSet{t, filepath.Join(t.TempDir(), "root")}
	s.begin("--shards=1", "--key=id")
	mustRun(t, "alter", shardLocation(s.root, 0), "t", "--default", "v=7")
	s.must("load", `{"id":1,"v":2}`+"\n"+`{"id":1}`, s.begin(), "--shard=0")
	s.firstHas(`{"id":1,"v":7}`)
}
