package mutant

// deletesWithGaps is Deletes without one in each batch's worth: at true size, without
// every 16,384th.
func (v View) deletesWithGaps(ctx context.Context, from, to int, since uint64) iter.Seq2[[]genfile.Delete, error] {
	return func(yield func([]genfile.Delete, error) bool) {
		count := 0
		for deletes, err := range v.Deletes(ctx, from, to, since) {
			deletes = slices.DeleteFunc(deletes, func(genfile.Delete) bool {
				count++
				return count%v.Sizes().DeleteBatch == 0
			})
			if (len(deletes) > 0 || err != nil) && !yield(deletes, err) {
				return
			}
		}
	}
}
