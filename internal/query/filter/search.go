package filter

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// This file plans the functions that make a SELECT a search.

// A Search ranks rows by a vector, by words, or by both.
type Search struct {
	Near                     *Near
	Words                    *Words
	TextWeight, VectorWeight float64 // zero if they are not given
}

// Near is the distance that a search goes by.
type Near struct {
	Column, Metric string
	Vector         []float32
}

// Words are what a text search looks for. Text and Query are as in a freshet.Match.
type Words struct {
	Column, Text, Query string
	All                 bool
}

// The columns that searches add to a result.
const (
	distanceColumn  = "_distance"
	scoreColumn     = "_score"
	textScoreColumn = "_text_score"
)

// searches says what each function takes.
var searches = map[string]string{
	"distance": "a column and a vector, and may take a metric",
	"score":    "a column and text, and may take 'any' or 'all'",
	"hybrid":   "a score and a distance, and may take a weight for each",
}

func misused(t *term) error {
	return faultAt(t.offset(), "%s takes %s", t.function(), searches[t.function()])
}

// Fields returns the columns that the search adds.
func (s *Search) Fields() []arrow.Field {
	both := s.Near != nil && s.Words != nil
	return []arrow.Field{
		{Name: distanceColumn, Type: arrow.PrimitiveTypes.Float32, Nullable: both},
		{Name: textScoreColumn, Type: arrow.PrimitiveTypes.Float64, Nullable: true},
		{Name: scoreColumn, Type: arrow.PrimitiveTypes.Float64},
	}
}

func (s *Search) name() string {
	if s.Words == nil {
		return distanceColumn
	}
	return scoreColumn
}

// columnOf returns the column in which s gives the value of another search, which is s itself or one of its sides.
func (s *Search) columnOf(part *Search) (name string, ok bool) {
	switch {
	case s == nil:
		return "", false
	case s == part || reflect.DeepEqual(s, part):
		return s.name(), true
	case part.Words == nil:
		return distanceColumn, reflect.DeepEqual(s.Near, part.Near)
	}
	return textScoreColumn, part.Near == nil && reflect.DeepEqual(s.Words, part.Words)
}

// unranked is the error for a search that the query does not go by.
func (s *Search) unranked(offset int) error {
	if s.Words == nil {
		return faultAt(offset, "distance is for a search: the query must end with ORDER BY that same distance, nearest first and alone, and LIMIT")
	}
	return faultAt(offset, "a score is for a search: the query must end with ORDER BY that same score DESC, alone, and LIMIT")
}

func (p *planner) search(t *term) (s *Search, err error) {
	if t.function() == "hybrid" {
		return p.hybrid(t)
	}
	args := t.Named.Call.Args
	if len(args) < 2 || len(args) > 3 {
		return nil, misused(t)
	}
	v, err := p.value(args[0])
	if err != nil {
		return nil, err
	}
	var how operand
	if len(args) == 3 {
		if how, err = p.binder.text(args[2], "the third argument of "+t.function()); err != nil {
			return nil, err
		}
	}
	column, way := expression{value: v}.source(), strings.ToLower(how.bytes)
	if t.function() == "distance" {
		vector, err := p.vector(args[1])
		return &Search{Near: &Near{column, way, vector}}, err
	}
	text, err := p.binder.text(args[1], "score")
	switch way {
	case "":
		return &Search{Words: &Words{Column: column, Query: text.bytes}}, err
	case "any", "all":
		return &Search{Words: &Words{Column: column, Text: text.bytes, All: way == "all"}}, err
	}
	return nil, misused(t)
}

// hybrid takes each side as a call, or by the name of an item.
func (p *planner) hybrid(t *term) (*Search, error) {
	args := t.Named.Call.Args
	if len(args) != 2 && len(args) != 4 {
		return nil, misused(t)
	}
	var sides [2]*Search
	for i := range sides {
		e, err := p.resolve(args[i], true)
		if err != nil {
			return nil, err
		}
		sides[i] = e.search
	}
	if sides[0] == nil || sides[0].Near != nil || sides[1] == nil || sides[1].Words != nil {
		return nil, misused(t)
	}
	s := &Search{Words: sides[0].Words, Near: sides[1].Near}
	for i, arg := range args[2:] {
		o, err := p.binder.operand(arg)
		if err != nil {
			return nil, err
		} else if o.standsFor(arrow.PrimitiveTypes.Float64) {
			continue
		}
		c, err := o.as(kindNumber, false)
		if err != nil || c.kind != kindNumber || c.asFloat(64) <= 0 {
			return nil, faultAt(o.offset, "a weight is a number above zero")
		}
		*[]*float64{&s.TextWeight, &s.VectorWeight}[i] = c.asFloat(64)
	}
	return s, nil
}

func (p *planner) vector(t *term) (v []float32, _ error) {
	if t.Token.Type == tokenParam && t.Steps == nil { // these need no constant for each number
		i, _ := strconv.Atoi(t.Token.Value)
		switch arg := p.args[i].(type) {
		case []float32:
			return arg, nil
		case []float64:
			v = make([]float32, len(arg))
			for i, x := range arg {
				v[i] = float32(x)
			}
			return v, nil
		}
	}
	o, err := p.binder.operand(t)
	if err != nil {
		return nil, err
	}
	if v = o.vector(); v == nil && !o.standsFor(arrow.BinaryTypes.String) {
		return nil, faultAt(o.offset, "a vector is a list of numbers, such as [0.5, -1]")
	}
	return v, nil
}

// vector returns the numbers of a list, or of text that spells one, or else nil.
func (c constant) vector() (v []float32) {
	if c.kind == kindText {
		var numbers []*float32 // since a null would be left as zero
		if json.Unmarshal([]byte(c.bytes), &numbers) != nil || slices.Contains(numbers, nil) {
			return nil
		}
		for _, x := range numbers {
			v = append(v, *x)
		}
	}
	for _, x := range c.list {
		if x.kind != kindNumber {
			return nil
		}
		v = append(v, float32(x.asFloat(32)))
	}
	return v
}
