package main

import (
	"encoding/json"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestSamplesOverHTTP(t *testing.T) {
	dir := t.TempDir()
	p := start(t, "-dir", dir)
	p.reach(len(samples))

	for path, want := range map[string][]int64{
		"/products":                                   {1, 3, 2, 6},
		"/products?limit=1":                           {1},
		"/products?min_price=20&max_price=50":         {3, 2},
		"/search?text=RED+shoes&limit=1":              {1},
		"/search?text=red&max_price=50":               {3},
		"/search?text=shoe+-run*":                     {2},
		"/search?text=%22red+shoes":                   nil,
		"/search?text=red&vector=0,0,1,0&limit=3":     {3, 1, 6},
		"/search?text=sandals":                        nil,
		"/similar?vector=1,0,0,0.25&limit=2":          {1, 2},
		"/similar?vector=1,0,0,0.25&max_price=30":     {6, 3},
		"/search?text=%27+OR+price+%3E+%27&limit=100": nil,
	} {
		status, body := p.get(path)
		var ids []int64
		for line := range strings.Lines(body) {
			var r row
			check(t, json.Unmarshal([]byte(line), &r))
			ids = append(ids, r.ID)
		}
		if status != http.StatusOK || !slices.Equal(ids, want) {
			t.Errorf("%s: status %d and ids %v, want %v", path, status, ids, want)
		}
	}

	for _, c := range []struct {
		path   string
		status int
		text   string
	}{
		{"/products/2", 200, `{"id":2,"version":3,"title":"Blue walking shoes","price":45,"embedding":[0.75,0.25,0,0]}`},
		{"/rejects", 200, `"embedding: has 2 elements, want 4"`},
		{"/metrics", 200, `freshet_table_rows{table="rejects"} 1`},
		{"/products/4", 404, "product 4"},
		{"/products/four", 400, `"four"`},
		{"/products?max_price=1+OR+true", 400, "max_price"},
		{"/products?limit=-1", 400, "-1"},
		{"/search?text=red&limit=-1", 400, "-1"},
		{"/search?text=shoe&limit=1", 200, `"_highlights":[{"column":"title",`},
		{"/search?text=red&vector=x", 400, "vector"},
		{"/similar?vector=1,0", 400, "4"},
		{"/similar?vector=NaN,0,0,0", 400, "NaN"},
	} {
		if status, body := p.get(c.path); status != c.status || !strings.Contains(body, c.text) {
			t.Errorf("%s: got %d %q, want %d with %q", c.path, status, body, c.status, c.text)
		}
	}

	if runtime.GOOS == "windows" {
		return // one process cannot interrupt another
	}
	check(t, p.cmd.Process.Signal(os.Interrupt))
	if err := p.wait(); err != nil {
		t.Fatalf("after an interrupt: %v\n%s", err, &p.log)
	}
	p = start(t, "-dir", dir)
	p.reach(0)
	if _, body := p.get("/products"); strings.Count(body, "\n") != 4 {
		t.Errorf("after a restart:\n%s", body)
	}
}

func TestStopsRatherThanSkip(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b, err := startBroker(ctx, t.TempDir(), samples)
	check(t, err)
	defer b.close()
	args := []string{"-dir", dir, "-nats", b.server.ClientURL()}
	p := start(t, args...)
	p.reach(len(samples))
	p.kill()

	refused := func(want string) {
		t.Helper()
		p := start(t, args...)
		if err := p.wait(); err == nil || p.offset != 0 || !strings.Contains(p.log.String(), want) {
			t.Errorf("ended with %v, want %q:\n%s", err, want, &p.log)
		}
	}
	check(t, b.publish(ctx, samples))
	stream, err := b.js.Stream(ctx, streamName)
	check(t, err)
	check(t, stream.Purge(ctx, jetstream.WithPurgeSequence(13)))
	refused("skips from 10 to 13")

	check(t, b.js.DeleteStream(ctx, streamName))
	_, err = b.js.CreateStream(ctx, stream.CachedInfo().Config)
	check(t, err)
	refused("before the stored offset 10")
}
