package checkpoint

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"
)

func TestManyInputsAreCheapToPublishAndPrune(t *testing.T) {
	const inputs = 5000
	log, m := Open(InMemory()), manifestOf(1)
	for i := range inputs {
		m.Inputs = append(m.Inputs, Input{Topic: "in", Partition: fmt.Sprint(i, ".csv"), Position: "v1 offset=24 line=4 cut=false xxh64=b335b93fc6361d42", Watermark: []int64{int64(i)}})
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, log.Publish(t.Context(), m))
	must(t, log.Prune(t.Context(), 1))
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / inputs; each > 1000 {
		t.Errorf("each input took %d bytes", each)
	}
	got, err := log.Latest(t.Context())
	if must(t, err); !reflect.DeepEqual(got.Inputs, m.Inputs) {
		t.Error("the inputs have changed")
	}
}
