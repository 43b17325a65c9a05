package lsmtest

import "fmt"

// A Failure is a rule that an engine broke.
type Failure struct {
	// Rule is a short, stable name, such as "live-rows" or "durability".
	Rule   string
	Detail string
	// Script shows the fault at or after its last step. It is empty for a
	// failure that takes concurrent calls, which no script can repeat.
	Script   Script
	cause    error
	panicked bool
}

const (
	ruleLive         = "live-rows"
	ruleComplete     = "completeness"
	ruleDistinct     = "distinctness"
	ruleFilter       = "filter"
	ruleCount        = "count"
	ruleScore        = "exact-scores"
	ruleRank         = "ranking"
	ruleOrder        = "order"
	rulePages        = "pages"
	ruleAggregates   = "aggregates"
	ruleGraph        = "graph-used"
	ruleRecall       = "recall"
	ruleProjection   = "projection"
	ruleRetention    = "retention"
	ruleResult       = "write-result"
	ruleOffsets      = "offsets"
	ruleSchema       = "schema"
	ruleDurable      = "durability"
	ruleAtomic       = "atomicity"
	ruleIsolation    = "isolation"
	ruleVersions     = "versions"
	ruleRowIDs       = "row-ids"
	ruleFeed         = "change-feed"
	ruleFencing      = "fencing"
	rulePrefix       = "follower-prefix"
	ruleLinearizable = "linearizability"
	ruleNoError      = "no-error"
)

var rules = map[string]string{
	ruleLive:         "a read returns only the newest version of a key, and no deleted row",
	ruleComplete:     "a read returns every live row that it asks for",
	ruleDistinct:     "a read returns a key once",
	ruleFilter:       "a read returns only rows that pass its conditions",
	ruleCount:        "counts, limits and k count live rows",
	ruleScore:        "distances and scores are exact",
	ruleRank:         "hits come best first, and an exact search finds the best",
	ruleOrder:        "a sort gives the first live rows in its order, and ties go by the key",
	rulePages:        "a page has the rows that now follow the place of its cursor, and a cursor if more do",
	ruleAggregates:   "each group of live rows comes once, with the right measures",
	ruleGraph:        "the search uses the approximate index",
	ruleRecall:       "an approximate search finds enough of the nearest rows",
	ruleProjection:   "a read returns the columns that it selects, and no others",
	ruleRetention:    "a cursor, version or follower does not expire before its time",
	ruleResult:       "a write reports conflicts, duplicates, and late and missing rows",
	ruleOffsets:      "offsets are stored with their rows",
	ruleSchema:       "the tables are those that were created, as their alterations left them",
	ruleDurable:      "a restart changes nothing that was acknowledged",
	ruleAtomic:       "a failed write is absent or, if its outcome is unknown, whole",
	ruleIsolation:    "a snapshot or tag never changes",
	ruleVersions:     "a stored version is one state that the branch has had",
	ruleRowIDs:       "a row id names one version of one row",
	ruleFeed:         "applying the change feed to a copy reproduces the table",
	ruleFencing:      "a deposed writer acknowledges no write that is lost",
	rulePrefix:       "a follower sees the state after a whole batch, and never goes back",
	ruleLinearizable: "each concurrent call takes effect at one moment between its start and end",
	ruleNoError:      "a valid call neither fails nor panics",
}

func (f *Failure) Error() string {
	text := fmt.Sprintf("rule %s is broken (%s): %s", f.Rule, rules[f.Rule], f.Detail)
	if len(f.Script.tables) == 0 {
		return text
	}
	return fmt.Sprintf("%s\n\n%v", text, f.Script)
}

// Unwrap returns the engine's own error, if it gave one.
func (f *Failure) Unwrap() error { return f.cause }

func broke(rule, format string, args ...any) *Failure {
	return &Failure{Rule: rule, Detail: fmt.Sprintf(format, args...)}
}

// failed turns an engine's error into a failure, and nil into nil.
func failed(err error) *Failure {
	if err == nil {
		return nil
	}
	return &Failure{Rule: ruleNoError, Detail: err.Error(), cause: err}
}

// under files a wrong answer under a rule that says more about its cause.
func (f *Failure) under(rule string) *Failure {
	if f != nil && f.Rule != ruleNoError {
		f.Rule = rule
	}
	return f
}
