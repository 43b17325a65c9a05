// Package derive computes a value from one column: a struct's field, an entry of a map or a list,
// a part of JSON text, a cast, or a truncated time. Filters, sorts, groups and indexes all use it,
// so an index holds exactly what a filter would find.
//
// No row is ever an error: what cannot be derived is NULL. An answer therefore does not depend on
// which rows an index or a statistic has spared.
package derive

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// An Op is a kind of step.
type Op string

// The steps. A bound Path has At for every Field, and Members, Elements and Tokens for every Query.
const (
	Field   Op = "field"   // of a struct or map, by a bare name
	At      Op = "at"      // a field by its exact name, a map's entry by its key, or a list's from 1
	Query   Op = "query"   // what follows -> as text: a member's name, $.a.b[0], or /a/b/0
	Member  Op = "member"  // of a JSON object
	Element Op = "element" // of a JSON array, from 0, or from its end if negative
	Token   Op = "token"   // of a JSON pointer, which is a member or an element
	Text    Op = "text"    // JSON as ->> gives it
	Cast    Op = "cast"    // to the type of that name
	Trunc   Op = "trunc"   // to the start of that unit of time
)

func (op Op) inJSON() bool { return op == Member || op == Element || op == Token }

// A Path is the steps from a column to a value, each an Op and its quoted argument. The empty one
// leads to the column. Manifests store paths.
type Path string

// Then returns the path with one more step.
func (p Path) Then(op Op, arg string) Path { return p + Path(op) + Path(strconv.Quote(arg)) }

// steps yields each step. It ends with an unknown Op where p is malformed.
func (p Path) steps() iter.Seq2[Op, string] {
	return func(yield func(Op, string) bool) {
		for rest := string(p); rest != ""; {
			at := max(strings.IndexByte(rest, '"'), 0)
			quoted, err := strconv.QuotedPrefix(rest[at:])
			if err != nil {
				yield("", rest)
				return
			}
			arg, _ := strconv.Unquote(quoted) // it has just been checked
			if !yield(Op(rest[:at]), arg) {
				return
			}
			rest = rest[at+len(quoted):]
		}
	}
}

// Spell returns SQL for the value that a path leads to from a column.
func (p Path) Spell(column string) string {
	sql, arrow := SpellName(column), -1 // where the last step's -> is, if it has one
	for op, arg := range p.steps() {
		last := arrow
		if arrow = -1; op.inJSON() || op == Query {
			arrow = len(sql)
		}
		switch n, _ := strconv.Atoi(arg); {
		case op == Field, op == At && SpellName(arg) == arg:
			sql += "." + arg
		case op == At && strconv.Itoa(n) == arg:
			sql += "[" + arg + "]"
		case op == At:
			sql += "[" + spellText(arg) + "]"
		case op == Element:
			sql += "->" + arg
		case op == Token, op == Member && !isMemberName(arg):
			sql += "->" + spellText("/"+pointerEscapes.Replace(arg))
		case op == Member, op == Query:
			sql += "->" + spellText(arg)
		case op == Text && last >= 0:
			sql = sql[:last] + "->>" + sql[last+len("->"):]
		case op == Text:
			sql += "->>'$'"
		case op == Cast && strings.Contains(sql, "->"):
			sql = "(" + sql + ")::" + arg
		case op == Cast:
			sql += "::" + arg
		case op == Trunc:
			sql = fmt.Sprintf("date_trunc(%s, %s)", spellText(arg), sql)
		}
	}
	return sql
}

func spellText(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
