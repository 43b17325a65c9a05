package protocol

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

// exactly tells -0 from 0, and one type from another.
func exactly(v any) string { return fmt.Sprintf("%T %v", v, v) }

func TestValuesCrossExactly(t *testing.T) {
	wide, _ := new(big.Rat).SetString("-9999999999999999999999999999.9999999999")
	for text, v := range map[string]any{
		`null`:                                 nil,
		`false`:                                false,
		`"a\u0000é"`:                           "a\x00é",
		`-9007199254740991`:                    int64(1 - 1<<53),
		`{"$int":"9007199254740992"}`:          int64(1 << 53),
		`{"$int":"-9223372036854775808"}`:      int64(math.MinInt64),
		`[]`:                                   []int64{},
		`[1,{"$int":"9007199254740993"}]`:      []int64{1, 1<<53 + 1},
		`{"$vector":[0.10000000149011612,-0]}`: []float32{0.1, float32(math.Copysign(0, -1))},
		`{"$float":"1"}`:                       1.0,
		`{"$float":"-0"}`:                      math.Copysign(0, -1),
		`{"$float":"5e-324"}`:                  math.SmallestNonzeroFloat64,
		`{"$float":"NaN"}`:                     math.NaN(),
		`{"$float":"Infinity"}`:                math.Inf(1),
		`{"$float":"-Infinity"}`:               math.Inf(-1),
		`{"$decimal":"12"}`:                    big.NewRat(12, 1),
		`{"$decimal":"-9999999999999999999999999999.9999999999"}`: wide,
		`{"$date":"1969-12-31"}`:                                  lsmtest.Day(-1),
		`{"$date":"0001-01-01"}`:                                  lsmtest.Day(-719162),
		`{"$timestamp":"1969-12-31T23:59:59.999999999Z"}`:         time.Unix(0, -1).UTC(),
		`{"$uuid":"ff000000-0000-0000-0000-000000000001"}`:        [16]byte{0: 0xff, 15: 1},
		`{"$binary":""}`:                                          []byte{},
		`{"$binary":"00ff"}`:                                      []byte{0, 0xff},
	} {
		if got, err := json.Marshal(Value{v}); err != nil || string(got) != text {
			t.Errorf("%s is spelt %s (%v), want %s", exactly(v), got, err, text)
		}
		var back Value
		if err := json.Unmarshal([]byte(text), &back); err != nil || exactly(back.V) != exactly(v) {
			t.Errorf("%s is read as %s (%v), want %s", text, exactly(back.V), err, exactly(v))
		}
	}
}

func TestOtherSpellingsAreRead(t *testing.T) {
	for text, want := range map[string]any{
		`9223372036854775807`:                        int64(math.MaxInt64),
		`{"$int":"1"}`:                               int64(1),
		`{"$float":"-inf"}`:                          math.Inf(-1),
		`{"$decimal":"0E-10"}`:                       new(big.Rat),
		`{"$decimal":"1.50"}`:                        big.NewRat(3, 2),
		`{"$vector":[0.1]}`:                          []float32{0.1},
		`{"$binary":"FF"}`:                           []byte{0xff},
		`{"$timestamp":"1970-01-01T01:00:00+01:00"}`: time.Unix(0, 0).UTC(),
	} {
		var got Value
		if err := json.Unmarshal([]byte(text), &got); err != nil || exactly(got.V) != exactly(want) {
			t.Errorf("%s is read as %s (%v), want %s", text, exactly(got.V), err, exactly(want))
		}
	}
}

func TestWrongSpellingsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`1.0`:                                  "a bare number must be an int64",
		`9223372036854776000`:                  "a bare number must be an int64",
		`[0.5]`:                                "a bare array must hold int64s",
		`[null]`:                               "a bare array must hold int64s",
		`{}`:                                   "one member",
		`{"$int":"1","$float":"1"}`:            "one member",
		`{"int":"1"}`:                          `no type is called "int"`,
		`{"$int":1}`:                           "$int takes a string",
		`{"$binary":0}`:                        "$binary takes a string",
		`{"$binary":"f"}`:                      "$binary takes a string",
		`{"$decimal":"1/3"}`:                   "$decimal takes a string",
		`{"$decimal":"1e999999"}`:              "$decimal takes a string",
		`{"$date":"1970-02-30"}`:               "$date takes a string",
		`{"$timestamp":"1970-01-01T00:00:00"}`: "$timestamp takes a string",
		`{"$uuid":"1"}`:                        "$uuid takes a string",
		`{"$vector":null}`:                     "$vector takes an array",
		`{"$vector":["1"]}`:                    "$vector takes an array",
		`{"$vector":[1e39]}`:                   "$vector takes an array",
	} {
		if err := json.Unmarshal([]byte(text), new(Value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
