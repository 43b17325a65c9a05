package lsmtest

import (
	"maps"
	"slices"
)

// perform calls the engine for a step that is no read.
func (r *runner) perform(s *step) (res Result, err error) {
	ctx, e := r.ctx, r.engine
	switch s.verb {
	case doWrite:
		return e.Write(ctx, s.batch.clone())
	case doStale:
		return r.deposed.Write(ctx, s.batch.clone())
	case doReset:
		err = e.(OffsetResetter).ResetOffset(ctx, s.name)
	case doAlter:
		err = e.(Alterer).Alter(ctx, s.alter)
	case doCreate:
		err = e.(Cataloger).CreateTable(ctx, s.def.clone())
	case doDrop:
		err = e.(Cataloger).DropTable(ctx, s.table)
	case doIndex:
		err = e.(Indexer).WaitForIndexes(ctx)
	case doFlush:
		err = e.(Flusher).Flush(ctx)
	case doFreeze:
		r.thaw, err = e.(Freezer).Freeze(ctx)
	case doCompact:
		err = e.(Compactor).Compact(ctx)
	case doSpan:
		r.finish, err = e.(SpanCompactor).CompactSpan(ctx, Span{s.table, s.n, s.skip})
		if err == nil && !s.held {
			err = r.release(&r.finish)
		}
	case doWait:
		err = e.(Clock).PassTime(ctx, s.wait)
	case doBuffer:
		err = e.(Bufferer).BufferWrites(ctx)
	case doSync:
		err = e.(Bufferer).SyncWrites(ctx)
	case doGC:
		err = e.(Collector).GC(ctx)
	case doReopen:
		err = e.(Reopener).Reopen(ctx)
	case doCrash:
		r.thaw, r.finish = nil, nil
		err = e.(Crasher).Crash(ctx)
	case doSnapshot:
		var v View
		if v, err = e.(Snapshotter).Snapshot(ctx); err == nil {
			r.snapshots[s.name] = v
		}
	case doClose:
		defer delete(r.snapshots, s.name)
		err = r.snapshots[s.name].Close()
	case doTag:
		err = e.(Tagger).Tag(ctx, s.name)
	case doUntag:
		err = e.(Tagger).DeleteTag(ctx, s.name)
	case doFork:
		err = e.(Brancher).Fork(ctx, s.name)
	case doSwitch:
		err = e.(Brancher).Switch(ctx, s.name)
	case doMerge:
		err = e.(Brancher).Merge(ctx, s.name, s.prefer)
	case doUnfork:
		err = e.(Brancher).DeleteBranch(ctx, s.name)
	case doTakeover:
		r.closeDeposed()
		var old Deposed
		if old, err = e.(Rival).Takeover(ctx); err == nil {
			r.deposed = old
		}
	}
	return res, err
}

// clone keeps an engine that edits the rows it stores from editing the model.
func (b Batch) clone() Batch {
	b.Ops = slices.Clone(b.Ops)
	for i, op := range b.Ops {
		b.Ops[i].Key = maps.Clone(op.Key)
		if op.Definition != nil {
			b.Ops[i].Definition = new(op.Definition.clone())
		}
		b.Ops[i].Rows = make([]Row, len(op.Rows))
		for j, row := range op.Rows {
			b.Ops[i].Rows[j] = maps.Clone(row)
		}
	}
	return b
}
