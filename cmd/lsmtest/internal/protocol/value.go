// Package protocol spells the kit's values and arguments in JSON, as
// docs/lsmtest-protocol.md lays down.
package protocol

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/freshet-db/freshet/lsmtest"
)

// largestPlain is the largest integer that every JSON parser reads exactly.
const largestPlain = 1<<53 - 1

const secondsInDay = 24 * 60 * 60

// A Value is a value of a column. Its JSON tells its type, so neither side needs
// the table's definition to read it: what JSON lacks, or a parser might round, is
// an object whose one member is named for the type.
type Value struct{ V any }

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	plain, err := encode(v.V)
	if err == nil {
		err = enc.Encode(plain)
	}
	return text.Bytes(), err
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Value) UnmarshalJSON(text []byte) error {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	var plain any
	err := dec.Decode(&plain)
	if err == nil {
		v.V, err = decode(plain)
	}
	if err != nil {
		return fmt.Errorf("%.80s is no value: %w", text, err)
	}
	return nil
}

func tagged(tag string, content any) map[string]any { return map[string]any{tag: content} }

func encodeInt(n int64) any {
	if -largestPlain <= n && n <= largestPlain {
		return n
	}
	return tagged("$int", strconv.FormatInt(n, 10))
}

func encode(v any) (any, error) {
	switch v := v.(type) {
	case nil, bool, string:
		return v, nil
	case int64:
		return encodeInt(v), nil
	case []int64:
		return Each(v, encodeInt), nil
	case []float32:
		// The shortest float32 spelling can round wrongly by way of a float64.
		return tagged("$vector", Each(v, func(x float32) float64 { return float64(x) })), nil
	case float64:
		return tagged("$float", formatFloat(v)), nil
	case *big.Rat:
		if digits, exact := v.FloatPrec(); exact {
			return tagged("$decimal", v.FloatString(digits)), nil
		}
	case lsmtest.Day:
		return tagged("$date", v.Time().Format(time.DateOnly)), nil
	case time.Time:
		return tagged("$timestamp", v.UTC().Format(time.RFC3339Nano)), nil
	case [16]byte:
		return tagged("$uuid", uuid.UUID(v).String()), nil
	case []byte:
		return tagged("$binary", hex.EncodeToString(v)), nil
	}
	return nil, fmt.Errorf("the protocol cannot spell the %T %v", v, v)
}

func formatFloat(x float64) string {
	switch {
	case math.IsInf(x, 1):
		return "Infinity"
	case math.IsInf(x, -1):
		return "-Infinity"
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

func decode(plain any) (any, error) {
	switch plain := plain.(type) {
	case json.Number:
		n, err := plain.Int64()
		if err != nil {
			return nil, errors.New(`a bare number must be an int64; a float is {"$float":"TEXT"}`)
		}
		return n, nil
	case []any:
		return decodeList(plain)
	case map[string]any:
		if len(plain) != 1 {
			return nil, errors.New("an object must have one member, named for its type")
		}
		for tag, content := range plain {
			return decodeTagged(tag, content)
		}
	}
	return plain, nil
}

func decodeList(items []any) ([]int64, error) {
	list := make([]int64, len(items))
	for i, item := range items {
		v, _ := decode(item) // after an error it is no int64
		n, ok := v.(int64)
		if !ok {
			return nil, errors.New(`a bare array must hold int64s; a vector is {"$vector":[...]}`)
		}
		list[i] = n
	}
	return list, nil
}

func decodeVector(content any) ([]float32, error) {
	items, ok := content.([]any)
	vector := make([]float32, len(items))
	for i, item := range items {
		number, _ := item.(json.Number)
		x, err := strconv.ParseFloat(string(number), 32)
		vector[i], ok = float32(x), ok && err == nil
	}
	if !ok {
		return nil, errors.New("$vector takes an array of numbers that fit a float32")
	}
	return vector, nil
}

// decimalText keeps out the fractions and the vast exponents that big.Rat would read.
var decimalText = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$`)

// parsers has, for each tag whose content is text, an example and the reading.
var parsers = map[string]struct {
	example string
	parse   func(string) (any, error)
}{
	"$int":   {"-9223372036854775808", func(s string) (any, error) { return strconv.ParseInt(s, 10, 64) }},
	"$float": {"-1.5e-7", func(s string) (any, error) { return strconv.ParseFloat(s, 64) }},
	"$decimal": {"-12.50", func(s string) (any, error) {
		if !decimalText.MatchString(s) {
			return nil, strconv.ErrSyntax
		}
		r, _ := new(big.Rat).SetString(s)
		return r, nil
	}},
	"$date": {"1969-12-31", func(s string) (any, error) {
		t, err := time.Parse(time.DateOnly, s)
		return lsmtest.Day(t.Unix() / secondsInDay), err
	}},
	"$timestamp": {"1969-12-31T23:59:59.5Z", func(s string) (any, error) {
		t, err := time.Parse(time.RFC3339Nano, s)
		return t.UTC(), err
	}},
	"$uuid": {uuid.Nil.String(), func(s string) (any, error) {
		id, err := uuid.Parse(s)
		return [16]byte(id), err
	}},
	"$binary": {"00ff", func(s string) (any, error) { return hex.AppendDecode([]byte{}, []byte(s)) }},
}

func decodeTagged(tag string, content any) (any, error) {
	if tag == "$vector" {
		return decodeVector(content)
	}
	p, known := parsers[tag]
	if !known {
		return nil, fmt.Errorf("no type is called %q", tag)
	}
	text, isText := content.(string)
	v, err := p.parse(text)
	if !isText || err != nil {
		return nil, fmt.Errorf("%s takes a string such as %q", tag, p.example)
	}
	return v, nil
}

// An Int is an int64 outside a row, spelt as it is in one.
type Int int64

// MarshalJSON implements [json.Marshaler].
func (n Int) MarshalJSON() ([]byte, error) { return json.Marshal(encodeInt(int64(n))) }

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Int) UnmarshalJSON(text []byte) error {
	var v Value
	err := v.UnmarshalJSON(text)
	i, ok := v.V.(int64)
	if err != nil || !ok {
		return fmt.Errorf("%.80s is no integer", text)
	}
	*n = Int(i)
	return nil
}

// Each converts items. The result is never nil, so that it is an array in JSON.
func Each[From, To any](items []From, convert func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
