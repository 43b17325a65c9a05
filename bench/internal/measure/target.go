package measure

import "fmt"

// A Target is the figure that must be reached, and any that is hoped for.
type Target struct {
	Must, Aim float64
	Ceiling   bool // lower is better
}

// Judge returns the cells for the two figures, which end in a unit, and for the verdict.
func (t Target) Judge(figure float64, unit string) []string {
	bound, meets := "", func(x float64) bool { return figure >= x }
	if t.Ceiling {
		bound, meets = "at most ", func(x float64) bool { return figure <= x }
	}
	aim, verdict := "", Verdict(meets(t.Must))
	if t.Aim > 0 {
		aim = fmt.Sprintf("%s%.3g%s", bound, t.Aim, unit)
		if meets(t.Aim) {
			verdict = "aim met"
		}
	}
	return []string{fmt.Sprintf("%s%.3g%s", bound, t.Must, unit), aim, verdict}
}

// Comparisons are figures beside others, in one table if they have a target and in another if not.
type Comparisons struct{ Targets, Others *Table }

// NewComparisons returns empty tables.
func NewComparisons() Comparisons {
	return Comparisons{
		NewTable("Work", "Freshet", "Against", "Its figure", "Ratio", "Must reach", "Aim", "Result"),
		NewTable("Work", "Freshet", "Against", "Its figure", "Ratio"),
	}
}

// Compare reports Freshet's figure beside another, which is zero if it was not measured.
func (c Comparisons) Compare(work string, ours float64, against string, theirs float64, t Target) {
	table, cells := c.Others, []string{work, Number(ours)}
	if theirs > 0 {
		cells = append(cells, against, Number(theirs), Times(ours/theirs))
	}
	if t.Must > 0 {
		table = c.Targets
	}
	if t.Must > 0 && theirs > 0 {
		cells = append(cells, t.Judge(ours/theirs, "×")...)
	}
	table.Add(cells...)
}

// Print writes both tables.
func (c Comparisons) Print() {
	c.Targets.Print()
	c.Others.Print()
}
