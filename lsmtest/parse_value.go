package lsmtest

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// A term is a number that depends on a loop's variable: times*i%modulo+plus.
type term struct {
	times  int64
	modulo int64 // zero for none
	plus   int64
}

func (t term) at(i int64) int64 {
	if t.modulo != 0 {
		return t.times*i%t.modulo + t.plus
	}
	return t.times*i + t.plus
}

func (t term) String() string {
	if t.times == 0 {
		return strconv.FormatInt(t.plus, 10)
	}
	text := "i"
	if t.times != 1 {
		text = fmt.Sprintf("%d*i", t.times)
	}
	if t.modulo != 0 {
		text += fmt.Sprintf("%%%d", t.modulo)
	}
	if t.plus != 0 {
		text += fmt.Sprintf("%+d", t.plus)
	}
	return text
}

var (
	termPattern    = regexp.MustCompile(`^(?:(-?\d+)\*)?i(?:%([1-9]\d*))?([+-]\d+)?$`)
	decimalPattern = regexp.MustCompile(`^-?\d+(?:\.\d+)?$`)
	errMalformed   = errors.New("malformed")
)

// evaluate returns the value of an integer or, inside a loop, of a term.
func (p *parser) evaluate(token string) (int64, error) {
	if !p.looping || !strings.Contains(token, "i") {
		return strconv.ParseInt(token, 10, 64)
	}
	t, ok := p.terms[token]
	if ok {
		return t.at(p.i), nil
	}
	parts := termPattern.FindStringSubmatch(token)
	if parts == nil {
		return 0, errMalformed
	}
	t.times = 1
	for n, field := range []*int64{&t.times, &t.modulo, &t.plus} {
		if parts[n+1] == "" {
			continue
		}
		var err error
		if *field, err = strconv.ParseInt(parts[n+1], 10, 64); err != nil {
			return 0, err
		}
	}
	p.terms[token] = t
	return t.at(p.i), nil
}

func (p *parser) integer() int64 { return convert(p, "an integer", p.evaluate) }

func (p *parser) duration() time.Duration {
	return convert(p, "a duration such as 90s, 10m or 2h", func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(s)
		if d <= 0 {
			return 0, errMalformed
		}
		return d, err
	})
}

func (p *parser) vector() []float32 {
	v := []float32{}
	for p.expect("["); p.until("]"); {
		v = append(v, float32(convert(p, "a number", func(s string) (float64, error) {
			if isName(strings.TrimPrefix(s, "-")) || strings.Contains(s, "i") { // not nan or inf
				n, err := p.evaluate(s)
				return float64(n), err
			}
			return strconv.ParseFloat(s, 32)
		})))
	}
	return v
}

// declare notes that the current table has, or comes to have, a column.
func (p *parser) declare(column string, float bool) {
	at := [2]string{p.current, column}
	was, seen := p.floats[at]
	p.floats[at] = float && (was || !seen)
}

// valueOf reads a value for a column of the current table. An integer serves as a
// float where no column of that name, on any branch, has had another type.
func (p *parser) valueOf(column string) any {
	v := p.value()
	if n, ok := v.(int64); ok && p.floats[[2]string{p.current, column}] {
		return float64(n)
	}
	return v
}

func (p *parser) value() any {
	switch token := p.peek(); {
	case p.accept("null"):
		return nil
	case strings.HasPrefix(token, `"`):
		return p.text()
	case token == "[":
		return p.vector()
	case p.accept("("):
		list := []int64{}
		for p.until(")") {
			list = append(list, p.integer())
		}
		return list
	case p.acceptNew("true"), p.acceptNew("false"):
		return token == "true"
	case token == "nan" || token == "inf" || token == "-inf" || !isName(token) && strings.ContainsAny(token, ".e"):
		p.needsVersion2("a float")
		return convert(p, "a float", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })
	case isName(token) && p.peekAt(1) == "(":
		return p.typedValue()
	}
	return p.integer()
}

// typedValue reads TYPE("text") or TYPE(integer).
func (p *parser) typedValue() any {
	typ := oneOf(p, Float64, String, Decimal, Date, Timestamp, UUID, Binary)
	p.needsVersion2(string(typ) + "(…)")
	p.expect("(")
	defer p.expect(")")
	if !strings.HasPrefix(p.peek(), `"`) {
		return numbered(typ, p.integer())
	}
	return convert(p, "a valid "+string(typ), func(token string) (any, error) {
		text, err := strconv.Unquote(token)
		if err != nil {
			return nil, err
		}
		return parseTyped(typ, text)
	})
}

func parseTyped(typ Type, text string) (any, error) {
	switch typ {
	case Float64:
		return strconv.ParseFloat(text, 64)
	case Decimal:
		if !decimalPattern.MatchString(text) {
			return nil, errMalformed
		}
		r, _ := new(big.Rat).SetString(text) // the pattern has checked it
		return r, nil
	case Date:
		t, err := time.Parse(time.DateOnly, text)
		return Day(t.Unix() / secondsInDay), err
	case Timestamp:
		t, err := time.Parse(time.RFC3339Nano, text)
		return t.UTC(), err
	case UUID:
		id, err := uuid.Parse(text)
		return [16]byte(id), err
	case Binary:
		return hex.DecodeString(text)
	}
	return text, nil
}

// numbered returns the value of a type that stands for n: for a date so many days
// since 1970, and for a timestamp so many seconds.
func numbered(typ Type, n int64) any {
	switch typ {
	case Float64, Float32:
		return float64(n)
	case String:
		return strconv.FormatInt(n, 10)
	case Decimal:
		return big.NewRat(n, 1)
	case Date:
		const beyond = 1 << 30 // what no column accepts, so that nothing wraps around
		return Day(max(-beyond, min(n, beyond)))
	case Timestamp:
		return time.Unix(n, 0).UTC()
	case UUID:
		return [16]byte(binary.BigEndian.AppendUint64(make([]byte, 8), uint64(n)))
	case Binary:
		return binary.BigEndian.AppendUint64(nil, uint64(n))
	}
	return n
}
