package mutant

func before1970(a arrow.Array, row int) bool {
	times, ok := a.(*array.Timestamp)
	return ok && times.Value(row) < 0
}
