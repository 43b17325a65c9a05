//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

// startServer returns a process that is the writer of a folder, and its URL.
func startServer(t *testing.T, dir string, flags ...string) (*exec.Cmd, string) {
	cmd := exec.CommandContext(t.Context(), "freshet", append([]string{"serve", dir, "--write", "--listen", "127.0.0.1:0"}, flags...)...)
	said := bufio.NewReader(dbtest.Must(cmd.StderrPipe()))
	dbtest.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it has been killed, or waited for
	line, _ := said.ReadString('\n')
	_, url, ok := strings.Cut(strings.TrimSpace(line), " at ")
	if !ok {
		t.Fatal(line)
	}
	return cmd, url
}

// interrupted calls a function before it gives its second batch.
type interrupted struct {
	array.RecordReader
	calls int
	by    func()
}

func (r *interrupted) Next() bool {
	if r.calls++; r.calls == 2 {
		r.by()
	}
	return r.RecordReader.Next()
}

func TestSIGTERMLetsAnIngestFinish(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	cmd, url := startServer(t, dir)
	conn := dbtest.Must(grpc.NewClient(strings.TrimPrefix(url, schemePlain), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := flightsql.Client{Client: flight.NewClientFromConn(conn, nil), Alloc: memory.DefaultAllocator}
	batches := []arrow.RecordBatch{dbtest.Batch(dbtest.Rows{1: 10}), dbtest.Batch(dbtest.Rows{2: 20})}
	rows := &interrupted{RecordReader: dbtest.Must(array.NewRecordReader(dbtest.Spec.Schema, batches)), by: func() {
		dbtest.Must(client.GetCatalogs(ctx)) // so the server has seen the ingest, which came first on this connection
		dbtest.Check(t, cmd.Process.Signal(syscall.SIGTERM))
		conn.WaitForStateChange(ctx, connectivity.Ready)
	}}
	dbtest.Must(client.ExecuteIngest(ctx, rows, &flightsql.ExecuteIngestOpts{
		Table: "t", Options: map[string]string{"freshet.key": "id"},
		TableDefinitionOptions: &flightsql.TableDefinitionOptions{IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate},
	}))
	dbtest.Check(t, cmd.Wait())
	dbtest.WantRows(t, dbtest.Open(t, store.NewLocal(dir)), "t", dbtest.Rows{1: 10, 2: 20})
}

func TestCommandsGoToAServer(t *testing.T) {
	dir, tokens := t.TempDir(), t.TempDir()
	db := dbtest.Open(t, store.NewLocal(dir))
	dbtest.Put(t, db, "t", dbtest.Rows{1: 10})
	dbtest.Check(t, db.Close())
	file := func(name, content string) string {
		dbtest.Check(t, os.WriteFile(filepath.Join(tokens, name), []byte(content), 0o600))
		return filepath.Join(tokens, name)
	}
	token := file("plain", "ab")
	_, url := startServer(t, dir, "--token-file", token, "--read-token-file", file("reader", "cd\n"))
	for _, c := range []struct {
		args []string
		says string
	}{
		{[]string{"alter", url, "t", "--add", "w=int32", "--default", "w=7", "--token-file", file("notepad", "\ufeffab\r\n")}, ""},
		{[]string{"flush", url, "--token-file", file("powershell", "\xff\xfea\x00b\x00\r\x00\n\x00")}, ""},
		{[]string{"compact", url + "/", "--token-file", token}, ""},
		{[]string{"scan", dir, "t"}, `{"id":1,"v":10,"w":7}`},
		{[]string{"alter", url, "t", "--drop", "x", "--token-file", token}, `no column "x"`},
		{[]string{"flush", url}, "missing or wrong"},
		{[]string{"flush", url, "--token-file", filepath.Join(tokens, "reader")}, "read-only"},
	} {
		said, _ := exec.CommandContext(t.Context(), "freshet", c.args...).CombinedOutput()
		if !strings.Contains(string(said), c.says) || c.says == "" && len(said) > 0 {
			t.Errorf("%s said %q, want %q", c.args, said, c.says)
		}
	}
}
