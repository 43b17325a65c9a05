package derive

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/tidwall/gjson"

	"github.com/freshet-db/freshet/internal/types/column"
)

// A move goes one level into JSON.
type move struct {
	member  string // as gjson spells it
	element int
	// Whether it goes into objects, and into arrays.
	objects, arrays bool
}

var (
	textField = arrow.Field{Type: arrow.BinaryTypes.String}

	pointerEscapes   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescapes = strings.NewReplacer("~0", "~", "~1", "/")
	// queryStep matches the start of what follows the $ of a path.
	queryStep = regexp.MustCompile(`^(?:\."((?:[^"\\]|\\.)+)"|\.([^."[*][^.[]*)|\[(\d+|#?-\d+)\])`)
	unescaped = regexp.MustCompile(`\\(["\\])`)
)

// isMemberName reports whether what follows -> names a member, and is not a path.
func isMemberName(s string) bool { return s != "" && s[0] != '$' && s[0] != '/' }

// enterJSON binds a step into JSON text. Consecutive ones make one route, which reads each row once.
func (v *Value) enterJSON(op Op, arg string) error {
	if !isText(v.Field.Type) {
		return fmt.Errorf("%s, and -> needs JSON text", v)
	}
	v.Field.Type, v.Field.Metadata, v.JSON = textField.Type, arrow.Metadata{}, true
	if v.route == nil {
		v.route = []move{}
	}
	n, err := strconv.Atoi(arg)
	switch op {
	case Query:
		return v.query(arg)
	case Text:
		route := v.route
		v.route = nil
		v.then(Text, "", textField, extracting(route, true))
		return nil
	case Element:
		if err != nil {
			return fmt.Errorf("%s is not the number of an element", Quote(arg))
		}
		arg = strconv.Itoa(n)
	case Token:
		if err != nil || n < 0 || strconv.Itoa(n) != arg {
			op = Member
		}
	}
	v.Path = v.Path.Then(op, arg)
	v.route = append(v.route, move{gjson.Escape(arg), n, op != Element, op != Member})
	return nil
}

// query binds the steps that a name, a pointer or a path stands for.
func (v *Value) query(text string) (err error) {
	if isMemberName(text) {
		return v.enterJSON(Member, text)
	}
	if pointer, ok := strings.CutPrefix(text, "/"); ok {
		for token := range strings.SplitSeq(pointer, "/") {
			err = v.enterJSON(Token, pointerUnescapes.Replace(token))
		}
		return err
	}
	for rest := strings.TrimPrefix(text, "$"); rest != "" && err == nil; {
		m := queryStep.FindStringSubmatch(rest)
		switch {
		case m == nil:
			return fmt.Errorf("the JSON path %s is not understood at %s; it takes .name, .\"name\" and [number], but no wildcard", Quote(text), Quote(rest))
		case m[3] != "":
			err = v.enterJSON(Element, strings.TrimPrefix(m[3], "#"))
		default:
			err = v.enterJSON(Member, unescaped.ReplaceAllString(m[1], "$1")+m[2])
		}
		rest = rest[len(m[0]):]
	}
	return err
}

// endRoute adds the step for a route that ends in JSON.
func (v *Value) endRoute() {
	if v.route == nil {
		return
	}
	if len(v.route) == 0 { // it is still a step, as it drops the white space
		v.Path = v.Path.Then(Query, "$")
	}
	v.steps, v.route = append(v.steps, extracting(v.route, false)), nil
}

func extracting(route []move, asText bool) step {
	return computing(textField.Type, func(d arrow.ArrayData) func(*column.Builder, int) bool {
		texts := column.StringsOf(d)
		var out []byte
		return func(b *column.Builder, row int) bool {
			found := follow(texts.At(row), route)
			switch {
			case !found.Exists(), asText && found.Type == gjson.Null:
				return false
			case asText && found.Type == gjson.String:
				out = append(out[:0], found.Str...)
			default:
				out = appendCompact(out[:0], found.Raw)
			}
			b.AppendBytes(out)
			return true
		}
	})
}

// follow reads only as far as it must, and does not check the rest of the text.
func follow(text string, route []move) gjson.Result {
	at := gjson.Parse(text)
	for _, m := range route {
		switch {
		case m.objects && at.IsObject():
			at = at.Get(m.member)
		case m.arrays && at.IsArray():
			n := m.element
			if n < 0 {
				n += int(at.Get("#").Int())
			}
			at = at.Get(strconv.Itoa(n))
		default:
			return gjson.Result{}
		}
	}
	return at
}

// appendCompact appends JSON as DuckDB spells it: no white space, the fewest escapes, and the shortest numbers.
func appendCompact(dst []byte, text string) []byte {
	for text != "" {
		n := 1
		switch c := text[0]; {
		case c == '"':
			s := gjson.Parse(text)
			dst, n = appendQuoted(dst, s.Str), len(s.Raw)
		case c == '-' || '0' <= c && c <= '9':
			n = len(text) - len(strings.TrimLeft(text, "0123456789+-.eE"))
			dst = appendNumber(dst, text[:n])
		case c > ' ':
			dst = append(dst, c)
		}
		text = text[max(n, 1):]
	}
	return dst
}

func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(s) {
		switch short := strings.IndexByte("\"\\\b\f\n\r\t", c); {
		case short >= 0:
			dst = append(dst, '\\', `"\bfnrt`[short])
		case c < ' ':
			dst = fmt.Appendf(dst, `\u%04X`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

func appendNumber(dst []byte, text string) []byte {
	if text == "-0" {
		return append(dst, '0')
	}
	if !strings.ContainsAny(text, ".eE") {
		return append(dst, text...)
	}
	f, err := strconv.ParseFloat(text, 64)
	switch size := math.Abs(f); {
	case err != nil:
		return append(dst, text...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
		n, _ := strconv.Atoi(exponent)
		return fmt.Appendf(dst, "%se%d", digits, n)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}
