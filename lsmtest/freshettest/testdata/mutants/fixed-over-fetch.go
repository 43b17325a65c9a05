package mutant

type everyRow struct{ scan.Source }

func (s everyRow) Live(context.Context) (*scan.Mask, error) {
	return mask.Full(s.Bounds()[len(s.Bounds())-1]), nil
}

// overFetch asks for three times the hits, live or not, and then drops the dead ones.
func overFetch(ctx context.Context, parts []vecsearch.Part, q vecsearch.Query, vectors [][]float32) ([][]vecsearch.Hit, vecsearch.Usage, error) {
	k, all := q.K, []vecsearch.Part{}
	for _, p := range parts {
		all = append(all, vecsearch.Part{Source: everyRow{p.Source}, Index: p.Index})
	}
	q.K *= 3
	hits, usage, err := vecsearch.Search(ctx, all, q, vectors)
	for i, found := range hits {
		hits[i] = nil
		for _, hit := range found {
			if live, err := parts[hit.Source].Source.Live(ctx); err == nil && live.Has(hit.Position) && len(hits[i]) < k {
				hits[i] = append(hits[i], hit)
			}
		}
	}
	return hits, usage, err
}
