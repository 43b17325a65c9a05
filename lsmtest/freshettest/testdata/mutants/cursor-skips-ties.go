package mutant

// pastTies returns a sort key above all that have the first value of another.
func pastTies(o ordering, key string) string {
	return key[:1+len(o.between(key, key).Low)] + "\xff"
}
