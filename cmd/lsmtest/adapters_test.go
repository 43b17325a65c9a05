package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// TestMain lets the test binary be an adapter, or an adapter's child.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "adapter":
		beAdapter(os.Args[2:])
	case len(os.Args) > 1 && os.Args[1] == "linger":
		linger(os.Args[2])
	default:
		check(os.Setenv("GORACE", "atexit_sleep_ms=0")) // or each adapter would take a second to exit
		m.Run()
		return
	}
	os.Exit(0)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// adapterWith returns the command of an adapter, which takes the flags of beAdapter.
func adapterWith(flags ...string) []string {
	return append([]string{must(os.Executable()), "adapter"}, flags...)
}

func beAdapter(args []string) {
	flags := flag.NewFlagSet("adapter", flag.ExitOnError)
	engine := flags.String("engine", "model", "model, forgetful or freshet")
	offers := flags.String("offers", "", "the model's capabilities, between spaces")
	on := flags.String("on", "\n", "misbehave at a request that holds this text, or at the end of input if it is EOF")
	say := flags.String("say", "", "then write this instead of the reply, with the request's id for ID")
	log := flags.String("log", "", "and this to standard error")
	then := flags.String("then", "", "and then exit, or hang")
	witness := flags.String("witness", "", "start a child that stays connected to this address")
	check(flags.Parse(args))

	s := &server{hello: protocol.Hello{Protocol: protocol.Version}, factory: modelFactory(*engine == "forgetful")}
	s.hello.Capabilities = protocol.Each(strings.Fields(*offers), func(c string) lsmtest.Capability { return lsmtest.Capability(c) })
	if *engine == "freshet" {
		s.factory, s.hello = freshet()
	}
	if *witness != "" {
		child := exec.Command(os.Args[0], "linger", *witness)
		child.Stderr = os.Stderr
		ready := must(child.StdoutPipe())
		check(child.Start())
		must(ready.Read(make([]byte, 1)))
	}
	misbehave := func(id int) {
		fmt.Fprint(os.Stderr, *log)
		fmt.Print(strings.ReplaceAll(*say, "ID", fmt.Sprint(id)))
		switch *then {
		case "exit":
			os.Exit(3)
		case "hang":
			time.Sleep(time.Hour)
		}
	}
	in := bufio.NewScanner(os.Stdin)
	in.Buffer(nil, 1<<30)
	for in.Scan() {
		var r request
		check(process.Decode(in.Bytes(), &r))
		if strings.Contains(in.Text(), *on) {
			misbehave(r.ID)
		} else {
			go func() { must(os.Stdout.Write(append(s.reply(r), '\n'))) }()
		}
	}
	if *on == "EOF" {
		misbehave(0)
	}
}

// linger is a child that only SIGKILL ends, or the end of the test that listens.
func linger(address string) {
	signal.Ignore(syscall.SIGTERM)
	conn := must(net.Dial("tcp", address))
	fmt.Println()
	_, _ = io.Copy(io.Discard, conn)
}

// freshet returns the variant of Freshet that has the most capabilities.
func freshet() (lsmtest.Factory, protocol.Hello) {
	factory := freshettest.Factory(maps.Collect(freshettest.Variants())["objects"])
	e := must(factory(context.Background(), lsmtest.Setup{}))
	defer e.Close()
	hello := protocol.Hello{Protocol: protocol.Version, Layout: true, Retention: protocol.Int(e.(lsmtest.Clock).Retention())}
	if a, ok := e.(lsmtest.Approximator); ok && a.RecallFloor() >= 0 {
		hello.RecallFloor = new(a.RecallFloor())
	}
	hello.Capabilities = slices.DeleteFunc(lsmtest.KnownCapabilities(), func(c lsmtest.Capability) bool {
		return slices.Contains(notOffered, c)
	})
	return factory, hello
}

// notOffered are capabilities with no call of their own, or none in the protocol.
var notOffered = []lsmtest.Capability{
	lsmtest.ExactSearch, lsmtest.Large,
	lsmtest.Catalog, lsmtest.Predicates, lsmtest.Conditions, lsmtest.Groups, lsmtest.Moves, lsmtest.BatchSchema,
	lsmtest.Defaults, lsmtest.Nullability, lsmtest.WideKeys, lsmtest.TableRenames, lsmtest.RowExpiry,
}

// A modelEngine is right, unless it is forgetful: then it ignores deletes.
type modelEngine struct {
	model     *lsmtest.Model
	forgetful bool
}

func modelFactory(forgetful bool) lsmtest.Factory {
	return func(_ context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		m, err := lsmtest.NewModel(s.Tables...)
		return &modelEngine{m, forgetful}, err
	}
}

func (e *modelEngine) Write(_ context.Context, b lsmtest.Batch) (result lsmtest.Result, err error) {
	b.Ops = slices.DeleteFunc(b.Ops, func(op lsmtest.Op) bool { return e.forgetful && op.Kind == lsmtest.OpDelete })
	if len(b.Ops) > 0 {
		e.model, result, err = e.model.Apply(b)
	}
	return result, err
}

func (e *modelEngine) Get(_ context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	return e.model.Get(table, key), nil
}

func (e *modelEngine) Scan(_ context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	return e.model.Scan(q), nil
}

func (e *modelEngine) Search(_ context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	return e.model.Search(q), nil
}

func (e *modelEngine) Close() error { return nil }
