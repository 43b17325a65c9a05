package mutant

type passing struct {
	scan.Source
	rows *scan.Mask
}

func (p passing) Live(context.Context) (*scan.Mask, error) { return p.rows, nil }

// newestThatPass shows, of each key that is not deleted, the newest row that passes f.
func newestThatPass(ctx context.Context, v snapshot.View, sources []scan.Source, f *scan.Filter) ([]scan.Source, error) {
	sources, seen := slices.Clone(sources), map[string]bool{}
	for i, s := range slices.Backward(sources) {
		n := s.Bounds()[len(s.Bounds())-1]
		passed, err := scan.Eligible(ctx, passing{s, mask.Full(n)}, f)
		if err != nil {
			return nil, err
		}
		var hidden []uint32
		for _, pos := range slices.Backward(passed.AppendLive(nil, 0, n)) {
			parts, err := v.Gather(ctx, v.Def.Key, []scan.Ref{{Source: i, Position: pos}})
			if err != nil {
				return nil, err
			}
			var key []byte
			for _, part := range parts {
				key = column.AppendOrdered(key, part.Data(), 0)
			}
			newest, err := v.Live.Find(ctx, key, nil)
			if err != nil {
				return nil, err
			}
			if seen[string(key)] || !newest.IsRow() {
				hidden = append(hidden, pos)
			}
			seen[string(key)] = true
		}
		sources[i] = passing{s, passed.Derive(n, hidden)}
	}
	return sources, nil
}
