package cell

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/freshet-db/freshet/internal/types/column"
)

func fromHalf(h float16.Num) float64 { return float64(column.Half(h.Uint16())) }

func (st *Style) float16(v Value) (float16.Num, error) {
	f, err := st.float(v, 64)
	half, overflow := column.NearestHalf(f)
	switch back := fromHalf(half); {
	case err != nil || math.IsNaN(f) || back == f:
		return half, err
	case overflow != nil:
		return half, errRange
	case st.exact || back == 0 || f == math.Trunc(f):
		return half, errDigits
	}
	return half, nil
}
