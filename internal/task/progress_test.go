package task

import (
	"testing"

	"github.com/millrace-streams/millrace/internal/state"
)

func TestPeerThatIsBehindIsWaitedFor(t *testing.T) {
	idle := func(w int64) Progress { return Progress{w, w, true} }
	active := func(w int64) Progress { return Progress{w, w, false} }
	for _, c := range []struct {
		peers []Progress
		want  Progress
	}{
		{[]Progress{idle(40), idle(40)}, idle(40)},
		{[]Progress{idle(40), active(100)}, Progress{40, 100, false}},
		{[]Progress{idle(40), idle(100)}, Progress{40, 100, false}},
		{[]Progress{idle(40), {state.End, 40, false}}, active(40)},
	} {
		if got, holder := mergePeers(c.peers); got != c.want || holder != 0 {
			t.Errorf("%v give %v, held by %d; want %v, held by 0", c.peers, got, holder, c.want)
		}
	}
}

func TestHistogramBucketsFitTheirBounds(t *testing.T) {
	for bucket := range buckets - 1 {
		low, high := Bound(bucket)+1, Bound(bucket+1)
		if bucketOf(low) != bucket+1 || bucketOf(high) != bucket+1 || high < low || high > low+low/4 {
			t.Errorf("bucket %d holds %d to %d", bucket+1, low, high)
		}
	}
	if widest := int64(MaxSeconds-MinSeconds+1) * 1000; Bound(buckets-1) < widest {
		t.Errorf("no bucket holds %d", widest)
	}
}
