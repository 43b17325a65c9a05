package lsmtest

import (
	"errors"
	"fmt"
	"slices"
)

const mainBranch = "main"

// A world is the model of all that a script can name. The generator and the
// runner both use it, so they agree on which steps make sense.
type world struct {
	*branch
	branches  map[string]*branch
	snapshots map[string]*Model
	bookmarks map[string]bookmark // by the name of the cursor
	used      map[string]bool
	deposed   bool // a deposed writer is open
	buffered  bool
}

type branch struct {
	name     string
	model    *Model
	past     []*Model // the states that it has had since its last flush, its parent's too
	tags     map[string]*Model
	parent   *branch
	base     *Model // this branch at its fork or last merge
	children int
}

func newWorld(m *Model) *world {
	b := &branch{name: mainBranch, model: m, past: []*Model{m}, tags: map[string]*Model{}}
	return &world{
		branch:    b,
		branches:  map[string]*branch{b.name: b},
		snapshots: map[string]*Model{},
		bookmarks: map[string]bookmark{},
		used:      map[string]bool{b.name: true},
	}
}

// A plan is what a step should do.
type plan struct {
	model    *Model // the state that it reads, or leaves
	result   Result
	conflict bool
	start    bookmark // of a sort or a page
}

// plan returns an error if s makes no sense in w.
func (w *world) plan(s *step) (plan, error) {
	p, err := plan{model: w.model}, error(nil)
	other := w.branches[s.name]
	switch s.verb {
	case doStale:
		if !w.deposed {
			return p, errors.New("no deposed writer is open")
		}
		fallthrough
	case doWrite:
		p.model, p.result, err = w.model.Apply(s.batch)
	case doReset:
		p.model = w.model.clone()
		delete(p.model.offsets, s.name)
	case doAlter:
		p.model, err = w.model.Alter(s.alter)
	case doCreate:
		p.model, err = w.model.create(s.def)
	case doDrop:
		p.model, err = w.model.drop(s.table)
	case doTakeover, doContend:
		if w.buffered {
			return p, errors.New("the model does not say what a takeover does to buffered writes")
		}
		if s.verb == doContend {
			p.model, p.result, err = w.model.Apply(s.batch)
		}
	case doWait:
		p.model = w.model.after(s.wait)
		err = require(p.model.now > w.model.now, "more time has passed than can be counted")
	case doSnapshot, doTag, doFork:
		err = require(!w.used[s.name], "the name %s was used before", s.name)
	case doClose:
		err = require(w.snapshots[s.name] != nil, "no snapshot %s is open", s.name)
	case doUntag:
		err = require(w.tags[s.name] != nil, "this branch has no tag %s", s.name)
	case doSwitch:
		err = require(other != nil && other != w.branch, "there is no other branch %s", s.name)
	case doUnfork:
		ok := other != nil && other != w.branch && other.parent != nil && other.children == 0
		err = require(ok, "branch %s is absent, current, main or a parent", s.name)
	case doMerge:
		if other == nil || other.parent != w.branch {
			return p, fmt.Errorf("this branch has no child %s", s.name)
		}
		p.model, err = w.model.merge(other.base, other.model, s.prefer, s.reach)
	case doSort, doPage, doNext:
		return w.planSorted(s)
	default:
		p.model, err = w.planRead(s)
	}
	if p.conflict = errors.Is(err, ErrConflict); p.conflict {
		return p, nil
	}
	return p, err
}

func (w *world) planRead(s *step) (*Model, error) {
	m := w.model
	if s.at != "" {
		if m = w.snapshots[s.at]; m == nil {
			m = w.tags[s.at]
		}
		if m == nil {
			return nil, fmt.Errorf("%s is neither an open snapshot nor a tag of this branch", s.at)
		}
	}
	if s.table == "" {
		return m, nil
	}
	t, err := m.find(s.table)
	if err != nil {
		return nil, err
	}
	switch s.verb {
	case doGet:
		if err = t.validateValues(s.key); err == nil {
			err = require(len(s.key) == len(t.Key), "%v names more than the key", s.key)
		}
	case doAggregate:
		err = s.summary().validate(t.Table)
	case doSearch:
		err = t.takesVector(s.column, s.vector)
	case doMatch, doPhrase:
		err = t.takesText(s.column)
	case doHybrid:
		err = errors.Join(t.takesText(s.column), t.takesVector(s.beside, s.vector))
	}
	keyed := require(s.verb == doScan || s.order != nil || s.selected.covers(t.Key), "a search must select the key")
	return m, errors.Join(err, keyed, s.where.validate(t.Table), s.selected.validate(t.Table))
}

func (t Table) takesVector(column string, vector []float32) error {
	c, _ := t.column(column)
	return require(t.indexOn(column).Kind == IndexVector && c.Dim == len(vector), "column %s has no vector index of dimension %d", column, len(vector))
}

func (t Table) takesText(column string) error {
	return require(t.indexOn(column).Kind == IndexText, "column %s has no text index", column)
}

func require(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// commit records that s went as planned.
func (w *world) commit(s *step, p plan) {
	if s.verb == doPage || s.verb == doNext {
		w.turnPage(s, p)
	}
	if s.verb.has(reads) || p.conflict {
		return
	}
	if p.model != w.model {
		w.model, w.past = p.model, append(w.past, p.model)
	}
	if s.verb.has(restarts) {
		clear(w.snapshots)
	}
	switch s.verb {
	case doFlush:
		w.past = []*Model{w.model}
	case doCreate:
		// The table may be stored ahead of the writes before it.
		for _, m := range w.past {
			if !m.table(s.def.Name).exists() {
				w.past = append(w.past, m.with(w.model.table(s.def.Name)))
			}
		}
	case doSnapshot:
		w.used[s.name], w.snapshots[s.name] = true, w.model
	case doClose:
		delete(w.snapshots, s.name)
	case doTag:
		w.used[s.name], w.tags[s.name] = true, w.model
	case doUntag:
		delete(w.tags, s.name)
	case doFork:
		w.used[s.name] = true
		w.children++
		w.branches[s.name] = &branch{name: s.name, model: w.model, past: slices.Clip(w.past), tags: map[string]*Model{}, parent: w.branch, base: w.model}
	case doSwitch:
		w.branch, w.deposed = w.branches[s.name], false
	case doMerge:
		source := w.branches[s.name]
		source.base = source.model
	case doUnfork:
		w.branches[s.name].parent.children--
		delete(w.branches, s.name)
	case doTakeover, doContend, doCrash:
		w.deposed = s.verb != doCrash
	case doBuffer:
		w.buffered, w.deposed = true, false
	case doWait:
		for _, b := range w.branches {
			if b != w.branch {
				b.model = b.model.after(s.wait)
			}
			for name, m := range b.tags {
				b.tags[name] = m.after(s.wait)
			}
		}
	}
}

// doubt records that s failed and may yet have made or removed a name. No later
// step uses that name, and a branch that may have a child is never deleted.
func (w *world) doubt(s *step) {
	switch s.verb {
	case doTag, doUntag:
		w.used[s.name] = true
		delete(w.tags, s.name)
	case doFork:
		w.used[s.name] = true
		w.children++
	case doUnfork:
		delete(w.branches, s.name)
	}
}
