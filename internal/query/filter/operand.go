package filter

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// valueFunctions give a value, where list_contains gives a condition.
var valueFunctions = []string{"cast", "try_cast", "date_trunc", "json_extract", "json_extract_string"}

func noFunction(t *term) error {
	if slices.Contains(aggregates, t.function()) {
		return faultAt(t.offset(), "%s is an aggregate, which can only be an item of a SELECT, or stand in HAVING or ORDER BY", t.function())
	}
	return faultAt(t.offset(), "no function %s; there are list_contains, %s", quote(t.Named.Name.Value), strings.Join(valueFunctions, ", "))
}

// A chain is a value taken apart: a column or a constant, and the steps from it.
type chain struct {
	root *term
	path derive.Path
	last string // the type of the last step if that is a cast
	n    int    // of steps
}

func (c *chain) then(op derive.Op, arg string) {
	if c.path, c.last, c.n = c.path.Then(op, arg), "", c.n+1; op == derive.Cast {
		c.last = arg
	}
}

func (c chain) isColumn() bool { return c.root.Named != nil && c.root.Named.Literal == "" }

func (b *binder) operand(t *term) (o operand, err error) {
	o.offset = t.bare().offset()
	c, err := b.chain(t)
	switch {
	case err != nil:
		return o, err
	case c.isColumn():
		o.ref, err = b.reference(c)
		return o, err
	}
	if o.constant, err = b.constant(c.root); err != nil || c.n == 0 {
		return o, err
	}
	switch {
	case c.n > 1 || c.last == "":
		return o, faultAt(o.offset, "a path starts from a column, not from a value")
	case o.standsFor(arrow.BinaryTypes.String):
		return operand{offset: o.offset}, nil // only text can be cast, so what it meets must not give it a type
	case o.kind != kindText:
		return o, faultAt(o.offset, "only text can be cast, not %s", o.kind)
	}
	if o.constant, err = typedLiteral(c.last, o.constant); err != nil {
		return o, faultAt(o.offset, "%v", err)
	}
	return o, nil
}

// chain takes a term apart. It needs the arguments, but no schema.
func (b *binder) chain(t *term) (c chain, err error) {
	inner := *t
	inner.Steps = nil
	switch bare := inner.bare(); {
	case bare != &inner:
		c, err = b.chain(bare)
	case bare.function() != "" && bare.function() != "list_contains":
		c, err = b.function(bare)
	case bare.isCondition():
		return c, faultAt(t.offset(), "a column or a value is needed here, not a condition or a call")
	default:
		c.root = bare
	}
	for i := 0; i < len(t.Steps) && err == nil; i++ {
		err = b.step(&c, t.Steps[i])
	}
	return c, err
}

func (b *binder) step(c *chain, s *step) error {
	switch {
	case c.n > limits.FilterDepth:
		return faultAt(c.root.offset(), "a path has more than %d steps", limits.FilterDepth)
	case s.Cast != nil:
		c.then(derive.Cast, s.Cast.Name)
	case s.Arrow != "":
		return b.intoJSON(c, s.Key, s.Arrow == "->>")
	case s.Field == "":
		key, _, err := b.key(s.At, "1")
		c.then(derive.At, key)
		return err
	case s.Field[0] == '"':
		c.then(derive.At, unquote(s.Field))
	default:
		c.then(derive.Field, s.Field)
	}
	return nil
}

func (b *binder) intoJSON(c *chain, token lexer.Token, asText bool) error {
	key, isNumber, err := b.key(token, "1")
	if isNumber {
		c.then(derive.Element, key)
	} else {
		c.then(derive.Query, key)
	}
	if asText {
		c.then(derive.Text, "")
	}
	return err
}

// key reads the text or whole number that a step goes by. A Placeholder is read as the example.
func (b *binder) key(token lexer.Token, example string) (key string, isNumber bool, _ error) {
	switch c, err := b.token(token); {
	case err != nil:
		return "", false, err
	case c.standsFor(arrow.BinaryTypes.String):
		return example, false, nil
	case c.kind == kindText || c.kind == kindBinary:
		return c.bytes, false, nil
	case c.kind == kindNumber && c.exact != nil && c.exact.IsInt():
		return c.exact.RatString(), true, nil
	default:
		return "", false, faultAt(token.Pos.Offset, "text or a whole number is needed here, not %s", c.kind)
	}
}

// function takes apart a call that gives a value.
func (b *binder) function(t *term) (c chain, err error) {
	name, call := t.function(), t.Named.Call
	isKey := func(i int) bool { return call.Args[i].Token.Value != "" && call.Args[i].Steps == nil }
	binary := len(call.Args) == 2 && !call.Distinct && call.As == nil
	switch {
	case !slices.Contains(valueFunctions, name):
		return c, noFunction(t)
	case strings.HasSuffix(name, "cast"):
		if len(call.Args) != 1 || call.Distinct || call.As == nil {
			return c, faultAt(t.offset(), "a cast is written CAST(value AS type)")
		}
		c, err = b.chain(call.Args[0])
		c.then(derive.Cast, call.As.Name)
		return c, err
	case name == "date_trunc":
		if !binary || !isKey(0) {
			return c, faultAt(t.offset(), "date_trunc takes a unit, such as 'day', and a column")
		}
		unit, _, err := b.key(call.Args[0].Token, "day")
		if err == nil {
			c, err = b.chain(call.Args[1])
		}
		c.then(derive.Trunc, unit)
		return c, err
	case !binary || !isKey(1):
		return c, faultAt(t.offset(), "%s takes a column and a path", name)
	}
	if c, err = b.chain(call.Args[0]); err != nil {
		return c, err
	}
	return c, b.intoJSON(&c, call.Args[1].Token, name == "json_extract_string")
}

func written(token string) constant {
	return constant{kind: kindText, bytes: unquote(token), written: true}
}

// constant reads a term that is no column, without its steps.
func (b *binder) constant(t *term) (c constant, err error) {
	switch {
	case t.Named != nil:
		if c, err = typedLiteral(t.Named.Name.Value, written(t.Named.Literal)); err != nil {
			return c, faultAt(t.offset(), "%v", err)
		}
		return c, nil
	case t.List == nil:
		return b.token(t.Token)
	}
	c.kind = kindList
	for _, element := range t.List {
		o, err := b.operand(element)
		if err == nil && (o.ref != nil || o.kind == kindList) {
			err = faultAt(o.offset, "a list holds values, not columns or lists")
		}
		if err != nil {
			return c, err
		}
		c.list = append(c.list, o.constant)
	}
	return c, nil
}

func (b *binder) token(t lexer.Token) (constant, error) {
	switch text, at := t.Value, t.Pos.Offset; t.Type {
	case tokenString:
		return written(text), nil
	case tokenNumber:
		c, ok := parseNumber(text)
		if !ok {
			return c, faultAt(at, "the number %s has too many digits or too large an exponent", quote(text))
		}
		return c, nil
	case tokenHex:
		data, err := hex.DecodeString(unquote(text[1:]))
		if err != nil {
			return constant{}, faultAt(at, "%s needs two hexadecimal digits for each byte", quote(text))
		}
		return constant{kind: kindBinary, bytes: string(data)}, nil
	case tokenParam:
		i, _ := strconv.Atoi(text) // the lexer wrote it
		c, err := argument(b.args[i])
		if err != nil {
			return c, faultAt(at, "argument %d: %v", i+1, err)
		}
		b.used = append(b.used, c)
		return c, nil
	default:
		if text == "NULL" {
			return constant{}, nil
		}
		return boolConstant(text == "TRUE"), nil
	}
}
