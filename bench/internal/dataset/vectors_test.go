package dataset

import "testing"

// LabelledClusters must keep step with the draws that Clustered makes.
func TestLabelsNameTheClusters(t *testing.T) {
	v := LabelledClusters(600, 1)
	sums, pairs := map[bool]float64{}, map[bool]float64{}
	for i := range v.Len() {
		for j := range i {
			var distance float32
			for d, x := range v.At(i) {
				distance += (x - v.At(j)[d]) * (x - v.At(j)[d])
			}
			same := v.Labels[i] == v.Labels[j]
			sums[same] += float64(distance)
			pairs[same]++
		}
	}
	if within, between := sums[true]/pairs[true], sums[false]/pairs[false]; within > 0.7*between {
		t.Errorf("vectors of one label are %.0f apart, and others %.0f", within, between)
	}
}
