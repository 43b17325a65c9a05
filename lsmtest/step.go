package lsmtest

import (
	"slices"
	"time"
)

// A verb is the kind of a step. Most are the step's first word in a script.
type verb string

const (
	doWrite    verb = "write"
	doStale    verb = "deposed"
	doReset    verb = "reset"
	doAlter    verb = "alter"
	doCreate   verb = "create"
	doDrop     verb = "drop"
	doGet      verb = "get"
	doScan     verb = "scan"
	doCount    verb = "count"
	doSearch   verb = "search"
	doMatch    verb = "match"
	doPhrase   verb = "phrase"
	doHybrid   verb = "hybrid"
	doTake     verb = "take"
	doChanges  verb = "changes"
	doCheck    verb = "check"
	doIndex    verb = "await"
	doFlush    verb = "flush"
	doFreeze   verb = "freeze"
	doThaw     verb = "thaw"
	doCompact  verb = "compact"
	doSpan     verb = "span"
	doFinish   verb = "finish"
	doGC       verb = "gc"
	doReopen   verb = "reopen"
	doCrash    verb = "crash"
	doSnapshot verb = "snapshot"
	doClose    verb = "close"
	doTag      verb = "tag"
	doUntag    verb = "untag"
	doFork     verb = "fork"
	doSwitch   verb = "switch"
	doMerge    verb = "merge"
	doUnfork   verb = "unfork"
	doTakeover verb = "takeover"
	doContend  verb = "contend"
	doStored   verb = "stored"
	doFollow   verb = "follow"
	doCatchUp  verb = "catchup"
	doWait     verb = "wait"
	doBuffer   verb = "buffer"
	doSync     verb = "sync"

	doSort      verb = "sort"
	doPage      verb = "page"
	doNext      verb = "next"
	doAggregate verb = "aggregate"
)

type traits uint8

const (
	reads     traits = 1 << iota // changes nothing that a later step depends on, but for the cursor of a page
	named                        // is followed by a name
	faultable                    // may have a fault injected
	thaws                        // is preceded by the release of a held flush
	finishes                     // is preceded by the release of a held compaction
	restarts                     // ends the snapshots
	syncs                        // makes buffered writes durable
)

var verbs = map[verb]struct {
	needs Capability
	traits
}{
	doWrite:    {base, faultable},
	doStale:    {Takeover, 0},
	doReset:    {OffsetReset, faultable},
	doAlter:    {Alter, faultable | thaws | syncs},
	doCreate:   {Catalog, faultable | syncs},
	doDrop:     {Catalog, faultable | thaws | syncs},
	doGet:      {base, reads},
	doScan:     {base, reads},
	doCount:    {Count, reads},
	doSearch:   {Search, reads},
	doMatch:    {TextSearch, reads},
	doPhrase:   {Phrases, reads},
	doHybrid:   {HybridSearch, reads},
	doTake:     {RowIDs, 0},
	doChanges:  {Changes, named},
	doCheck:    {base, reads},
	doIndex:    {IndexWait, 0},
	doFlush:    {Flush, faultable | thaws | syncs},
	doFreeze:   {Freeze, thaws},
	doThaw:     {Freeze, thaws},
	doCompact:  {Compact, faultable | thaws | finishes},
	doSpan:     {CompactSpan, faultable | thaws | finishes},
	doFinish:   {CompactSpan, finishes},
	doGC:       {GC, faultable},
	doReopen:   {Reopen, faultable | thaws | finishes | restarts | syncs},
	doCrash:    {Crash, faultable | restarts},
	doSnapshot: {Snapshots, named},
	doClose:    {Snapshots, named},
	doTag:      {Tags, named | faultable | thaws},
	doUntag:    {Tags, named | faultable | thaws},
	doFork:     {Branches, named | faultable | thaws | syncs},
	doSwitch:   {Branches, named | thaws | finishes | restarts | syncs},
	doMerge:    {Branches, named | faultable | thaws | finishes | syncs},
	doUnfork:   {Branches, named | faultable | thaws},
	doTakeover: {Takeover, thaws | finishes | restarts},
	doContend:  {Contention, thaws | finishes | restarts},
	doStored:   {Versions, 0},
	doFollow:   {Followers, 0},
	doCatchUp:  {Followers, 0},
	doWait:     {Time, 0},
	doBuffer:   {Buffered, thaws | finishes | restarts | syncs},
	doSync:     {Buffered, faultable | syncs},

	doSort:      {Sorts, reads},
	doPage:      {Pages, reads | named},
	doNext:      {Pages, reads | named},
	doAggregate: {Aggregates, reads},
}

func (v verb) has(t traits) bool { return verbs[v].traits&t != 0 }

// A step is one line of a script. Its verb decides which fields are set.
type step struct {
	verb     verb
	fault    Fault
	name     string // of a snapshot, tag, branch, cursor or source
	at       string // the snapshot or tag to read
	follower bool   // read a follower that has caught up
	table    string
	column   string
	batch    Batch
	key      Row
	where    *Filter
	selected *Projection
	order    []Order
	by       []string // the columns of a group
	measures []Measure
	n        int // a limit, a k, the generations of a span, or where a takeover is held
	skip     int
	held     bool
	vector   []float32
	text     string
	beside   string // the vector column of a hybrid search
	graph    bool
	finds    int // how many of the true nearest rows a search must find
	wait     time.Duration
	alter    Alteration
	prefer   Side
	reach    reach
	def      Table // the one to create
	want     *answer
	source   string // the text that it was parsed from, which may be shorter than its expansion
}

// thaws reports whether a held flush is released before the step.
func (s *step) thaws() bool { return s.verb.has(thaws) || s.batch.defines() }

// alone returns the step that does what an OpCreate, OpAlter or OpDrop does in a batch.
func (op Op) alone() step {
	switch op.Kind {
	case OpCreate:
		return step{verb: doCreate, def: *op.Definition}
	case OpAlter:
		return step{verb: doAlter, alter: *op.Alteration}
	}
	return step{verb: doDrop, table: op.Table}
}

// inBatch undoes alone.
func (s *step) inBatch() Op {
	switch s.verb {
	case doCreate:
		return Op{Kind: OpCreate, Table: s.def.Name, Definition: new(s.def)}
	case doAlter:
		return Op{Kind: OpAlter, Table: s.alter.Table, Alteration: new(s.alter)}
	}
	return Op{Kind: OpDrop, Table: s.table}
}

func (s *step) query() Query {
	return Query{Table: s.table, Where: s.where, Limit: s.n, Select: s.selected}
}

func (s *step) summary() Summary { return Summary{s.table, s.where, s.by, s.measures} }

func (s *step) nearest(t Table) Nearest {
	return Nearest{s.table, s.column, s.vector, s.n, s.where, t.indexOn(s.column).Metric, s.selected}
}

func (s *step) match() Match { return Match{s.table, s.column, s.text, s.n, s.where, s.selected} }

// An answer is what a script states that a step gives.
type answer struct {
	rows     []Row // each names the columns that matter
	count    int
	conflict bool
}

var (
	opNeeds = map[OpKind]Capability{
		OpPatch: Patch, OpDeleteWhere: DeleteWhere, OpTruncate: Truncate, OpRequire: Conditions, OpRequireAbsent: Conditions,
		OpReplace: Groups, OpMove: Moves, OpCreate: BatchSchema, OpAlter: BatchSchema, OpDrop: BatchSchema,
	}
	alterNeeds = map[AlterKind][]Capability{
		SetDefault: {Defaults}, AllowNull: {Nullability}, WidenKey: {WideKeys}, RenameTable: {TableRenames, Catalog}, SetLifetime: {RowExpiry, Time},
	}
	metricNeeds = map[Metric]Capability{MetricCosine: Cosine, MetricDot: Dot}
	indexNeeds  = map[IndexKind]Capability{IndexVector: Search, IndexText: TextSearch, IndexOrdered: OrderedIndex}
)

func (s *step) addNeeds(needs capSet) {
	needs[verbs[s.verb].needs] = true
	for _, op := range s.batch.Ops {
		needs[opNeeds[op.Kind]] = true
		op.Where.addNeeds(needs)
		if op.Kind.defines() {
			new(op.alone()).addNeeds(needs)
		}
	}
	s.where.addNeeds(needs)
	switch {
	case len(s.batch.Advances) > 0:
		needs[Offsets] = true
	case s.verb == doMerge:
		needs[reachNeeds[s.reach]] = true
	case s.verb == doCreate:
		needs[MultiTable] = true
		s.def.addNeeds(needs)
	case s.verb == doScan && s.n > 0:
		needs[Limit] = true
	case s.verb == doAlter:
		s.alter.Column.addNeeds(needs)
		s.alter.Index.addNeeds(needs)
		for _, c := range alterNeeds[s.alter.Kind] {
			needs[c] = true
		}
	}
	if s.selected != nil {
		needs[Projections] = true
	}
	if s.verb == doContend {
		needs[Takeover] = true
	}
	if s.follower {
		needs[Followers] = true
	}
	if s.fault.At > 0 {
		needs[Faults] = true
	}
}

func (f *Filter) addNeeds(needs capSet) {
	if f == nil {
		return
	}
	needs[Patterns] = needs[Patterns] || f.Op == Like
	refers := slices.ContainsFunc(f.Values, func(v any) bool { _, ok := v.(Ref); return ok })
	needs[Predicates] = needs[Predicates] || f.Op == ILike || f.Op == Contains || refers
	for _, o := range f.Operands {
		o.addNeeds(needs)
	}
}

func (c Column) addNeeds(needs capSet) {
	needs[typeNeeds[c.Type]], needs[Defaults] = true, needs[Defaults] || c.Default != nil
}

func (ix Index) addNeeds(needs capSet) {
	needs[indexNeeds[ix.Kind]], needs[metricNeeds[ix.Metric]] = true, true
}

func (t Table) addNeeds(needs capSet) {
	needs[Ordering] = needs[Ordering] || t.OrderBy != ""
	needs[Time] = needs[Time] || t.KeepDeletes > 0 || t.Lifetime.After > 0
	needs[RowExpiry] = needs[RowExpiry] || t.Lifetime.After > 0
	for _, c := range t.Columns {
		c.addNeeds(needs)
	}
	for _, name := range t.Key {
		c, _ := t.column(name)
		needs[TypedKeys] = needs[TypedKeys] || c.Type != Int64 && c.Type != String
	}
	for _, ix := range t.Indexes {
		ix.addNeeds(needs)
	}
}

func (s Script) needs() capSet {
	needs := capSet{MultiTable: len(s.tables) > 1}
	for _, t := range s.tables {
		t.addNeeds(needs)
	}
	for i := range s.steps {
		s.steps[i].addNeeds(needs)
	}
	return needs
}
