package wal

import (
	"maps"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var firstSegment = fileName(dir, 0, extSegment)

// threeWrites returns a disk that lost power after three synced writes, and the
// offsets at which their frames begin and end.
func threeWrites(t *testing.T) (*fault.Disk, [4]int) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{})
	offsets := [4]int{headerSize}
	for i, record := range []string{"first", "second", "third of three"} {
		write(t, l, record)
		offsets[i+1] = offsets[i] + frameSize + recordSize(len(record))
	}
	return d.CrashCopy(1), offsets
}

func TestTornTailAtEveryByte(t *testing.T) {
	crashed, offsets := threeWrites(t)
	for end := offsets[2]; end < offsets[3]; end++ {
		for _, tear := range []func([]byte) []byte{
			func(data []byte) []byte { return data[:end] },
			flip(end),
		} {
			d := crashed.CrashCopy(1)
			edit(t, d.Store(), firstSegment, tear)
			wantRecords(t, read(t, NewReader(d.Store(), dir, 0)), "first", "second")
			l, got := open(t, d.Store(), Options{})
			wantRecords(t, got, "first", "second")
			if d.Used() != int64(offsets[2]) {
				t.Fatalf("the tail is cut at %d, want %d", d.Used(), offsets[2])
			}
			write(t, l, "4")
			_, got = open(t, d.CrashCopy(uint64(end)).Store(), Options{})
			wantRecords(t, got, "first", "second", "4")
		}
	}
}

func TestDamageIsNotTakenForATail(t *testing.T) {
	crashed, offsets := threeWrites(t)
	damages := []func([]byte) []byte{
		// Only the mark of the end is left to tell.
		func(data []byte) []byte { clear(data[offsets[1]:offsets[3]]); return data },
	}
	for off := offsets[0]; off < offsets[2]; off++ {
		damages = append(damages, flip(off))
	}
	for _, damage := range damages {
		st := crashed.CrashCopy(1).Store()
		edit(t, st, firstSegment, damage)
		before := contents(t, st)
		_, _, err := tryOpen(st, Options{})
		wantKinds(t, err, errs.ErrCorrupt)
		wantKinds(t, NewReader(st, dir, 0).Read(bg, collect(new([]string))), errs.ErrCorrupt)
		if !maps.Equal(contents(t, st), before) {
			t.Fatal("Open changed a damaged log")
		}
	}
}

func TestOnlyTheNewestSegmentMayEndBadly(t *testing.T) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{})
	write(t, l, "first", "second")
	cut(t, l)
	for end := range headerSize + 2*(frameSize+recordSize(6)) {
		st := d.CrashCopy(1).Store()
		edit(t, st, firstSegment, func(data []byte) []byte { return data[:end] })
		_, _, err := tryOpen(st, Options{})
		wantKinds(t, err, errs.ErrCorrupt)
	}
}

func TestRecordsCannotPassForFrames(t *testing.T) {
	crashed, offsets := threeWrites(t)
	inner := contents(t, crashed.Store())[firstSegment][headerSize+frameSize+align : offsets[3]+frameSize]

	// Another log's frames, at the very offsets that they claim, in a torn group.
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{})
	write(t, l, inner)
	st := d.CrashCopy(1).Store()
	edit(t, st, firstSegment, flip(headerSize))
	_, got := open(t, st, Options{})
	wantRecords(t, got)
}

func TestFailedSyncIsRepairedByOpen(t *testing.T) {
	for seed := range uint64(20) {
		d := fault.NewDisk(seed)
		l, _ := open(t, d.Store(), Options{})
		write(t, l, "1")
		second := numbered(2, 3000)
		d.Inject(fault.Fault{Ops: fault.Sync})
		wantKinds(t, tryWrite(l, second), errs.ErrFailed, errs.ErrUnknownOutcome)
		wantKinds(t, tryWrite(l, "3"), errs.ErrFailed)
		l.Close()

		// The record is in clean pages that never reached the device.
		_, got := open(t, d.CrashCopy(seed).Store(), Options{})
		wantRecords(t, got, "1")
		_, got = open(t, d.Store(), Options{})
		wantRecords(t, got, "1", second)
		_, got = open(t, d.CrashCopy(seed).Store(), Options{})
		wantRecords(t, got, "1", second)
	}
}

func TestFullDisk(t *testing.T) {
	d := fault.NewDisk(1)
	opts := Options{SegmentSize: 1000}
	l, _ := open(t, d.Store(), opts)
	write(t, l, numbered(0, 5000))
	opts.From = cut(t, l)
	write(t, l, "fits")
	d.SetCapacity(d.Used() + 100)
	wantKinds(t, tryWrite(l, numbered(1, 2000)), errs.ErrFailed, errs.ErrUnknownOutcome, errs.ErrNoSpace)
	wantKinds(t, tryWrite(l, "refused"), errs.ErrFailed, errs.ErrNoSpace)
	l.Close()

	wantRecords(t, read(t, NewReader(d.Store(), dir, opts.From)), "fits")
	must(t, Trim(bg, d.Store(), dir, opts.From))
	l, got := open(t, d.Store(), opts)
	wantRecords(t, got, "fits")
	write(t, l, numbered(1, 2000))

	// A rotation fails before its record is written.
	d.SetCapacity(d.Used())
	wantKinds(t, tryWrite(l, "next segment"), errs.ErrFailed, errs.ErrNoSpace)
}

func TestInterruptedRotationIsFinished(t *testing.T) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{SegmentSize: 1})
	write(t, l, "first")
	d.Inject(fault.Fault{Effect: fault.Crash, Ops: fault.Write, Name: firstSegment})
	wantKinds(t, tryWrite(l, "never"), errs.ErrFailed)

	d = d.CrashCopy(1)
	l, _ = open(t, d.Store(), Options{})
	write(t, l, "second")
	must(t, d.Store().Delete(bg, fileName(dir, 1, extSegment)))
	_, _, err := tryOpen(d.Store(), Options{})
	wantKinds(t, err, errs.ErrCorrupt)
}

func TestLostSegmentIsNoticedAfterACrash(t *testing.T) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{SegmentSize: 1})
	write(t, l, "first", "second")
	for seed := range uint64(10) {
		st := d.CrashCopy(seed).Store()
		must(t, st.Delete(bg, fileName(dir, 1, extSegment)))
		_, _, err := tryOpen(st, Options{})
		wantKinds(t, err, errs.ErrCorrupt)
	}
}

func TestShortOpensStaySmall(t *testing.T) {
	d := fault.NewDisk(1)
	for i := range 100 {
		d.ResetStats()
		l, got := open(t, d.Store(), Options{})
		if d.Stats().Count(fault.Changes) > 0 || len(got) != 3*i {
			t.Fatalf("opening a sealed log gave %d records and took %v", len(got), d.Stats())
		}
		write(t, l, "a", "b", "c")
		must(t, l.Close())
	}
	if files := contents(t, d.Store()); len(files) != 1 || d.Used() != headerSize+300*(frameSize+16)+frameSize {
		t.Fatalf("%d files of %d bytes", len(files), d.Used())
	}
}

func TestSegmentsAreRecycled(t *testing.T) {
	const segmentSize, size = 16 << 10, 1000
	d := fault.NewDisk(1)
	opts := Options{SegmentSize: segmentSize}
	l, _ := open(t, d.Store(), opts)
	round := func(records int) {
		for i := range records {
			write(t, l, numbered(i, size))
		}
		opts.From = cut(t, l)
		l.Release(opts.From)
		must(t, Trim(bg, d.Store(), dir, opts.From))
	}
	round(200)
	if most := int64(spareSegments+1) * segmentSize; d.Used() > most {
		t.Fatalf("%d bytes are kept, want at most %d", d.Used(), most)
	}
	round(30)
	d.ResetStats()
	for range 10 {
		round(30)
	}
	if s := d.Stats(); s.Count(fault.CreateFile) > 0 || s.BytesWritten > 10*30*size*11/10 {
		t.Fatalf("the steady state wrote %d bytes with %v", s.BytesWritten, s)
	}

	// The former records are whole and in place, just where the next would be.
	write(t, l, numbered(0, size))
	st := d.CrashCopy(1).Store()
	name, end := fileName(dir, opts.From, extSegment), headerSize+frameSize+recordSize(size+1)
	if !strings.Contains(contents(t, st)[name], numbered(9, size)) {
		t.Fatal("the segment is not a recycled one")
	}
	edit(t, st, name, flip(end))
	_, got := open(t, st, opts)
	wantRecords(t, got, numbered(0, size))

	must(t, l.Close())
	if d.Used() != int64(end+frameSize) {
		t.Fatalf("%d bytes are left after Close", d.Used())
	}
}

func TestWriteInProgressIsNoDamage(t *testing.T) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{})
	readAhead := int(sizes.Default().SegmentWindow)
	write(t, l, numbered(0, 3*readAhead))
	l.Release(cut(t, l))
	write(t, l, numbered(0, 8))
	mark := cut(t, l) // into the large spare
	edited := fileName(dir, mark, extSegment)

	// The reader finds nothing at the start, and is held while it looks further.
	hold := d.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Read, Name: edited, Nth: 3})
	reader := NewReader(d.Store(), dir, mark)
	var got []string
	done := make(chan error)
	go func() { done <- reader.Read(bg, collect(&got)) }()
	<-hold.Reached()
	want := []string{numbered(1, readAhead), "next"}
	write(t, l, want...)
	hold.Release()
	must(t, <-done)
	wantRecords(t, append(got, read(t, reader)...), want...)
}

func TestNoAllocationForARecord(t *testing.T) {
	l, _ := open(t, store.NewLocal(t.TempDir()), Options{})
	record := make([]byte, 150)
	allocs := testing.AllocsPerRun(50, func() {
		ticket, err := l.Append(record)
		must(t, err)
		must(t, l.Sync(bg, ticket))
	})
	if allocs > 0 {
		t.Fatalf("%v allocations", allocs)
	}
}
