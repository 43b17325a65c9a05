package mutant

type gappy snapshot.View

// Deletes goes without one in each batch's worth: at true size, without
// every 16,384th.
func (v gappy) Deletes(ctx context.Context, from, to int, since uint64) iter.Seq2[[]pkhash.Delete, error] {
	return func(yield func([]pkhash.Delete, error) bool) {
		count := 0
		for deletes, err := range v.Live.Deletes(ctx, from, to, since) {
			deletes = slices.DeleteFunc(deletes, func(pkhash.Delete) bool {
				count++
				return count%v.Env.Sizes.DeleteBatch == 0
			})
			if (len(deletes) > 0 || err != nil) && !yield(deletes, err) {
				return
			}
		}
	}
}
