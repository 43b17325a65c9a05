package freshettest

// Ladders is the number of ladders. The seeds 3n to 3n+2 have the n-th.
var Ladders = len(ladders)
