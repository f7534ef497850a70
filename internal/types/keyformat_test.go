package types

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestAKeyFormatHashesWhatItsProducerWrites(t *testing.T) {
	type line struct {
		Order, Line int32
		Shop        string
		Open        bool
	}
	key, _ := KeyOf(Of[line]())
	encode := func(l line) []byte {
		shop, _ := json.Marshal(l.Shop)
		return fmt.Appendf(nil, `{"payload": {"shop": %s, "line": %d, "order": %d, "open": %v}, "version": 1}`, shop, l.Line, l.Order, l.Open)
	}
	decode := func(encoded []byte, key Ptr) bool {
		return json.Unmarshal(encoded, &struct{ Payload *line }{(*line)(key)}) == nil
	}
	sample := line{1, 1, "1", true}
	learnt := key.LearnFormat(encode(sample), Ptr(&sample), decode)
	stored, _ := json.Marshal(learnt)
	var format *KeyFormat
	if err := json.Unmarshal(stored, &format); err != nil || format == nil || !format.Equal(learnt) {
		t.Fatalf("the format is %s: %v", stored, err)
	}
	owned := Tuple(1, Int64Key, key)
	for _, l := range []line{sample, {}, {-7, 1 << 30, "Zoë \"\\\n", false}} {
		pair := struct {
			N int64
			L line
		}{5, l}
		if want := Murmur2(encode(l)); key.PartitionIn(format, Ptr(&l)) != want || owned.PartitionIn(format, Ptr(&pair)) != want {
			t.Errorf("%+v does not hash as %s does", l, encode(l))
		}
	}
	if f := key.LearnFormat([]byte("opaque"), Ptr(&sample), decode); f != nil {
		t.Errorf("learnt %+v from a key without its fields", f)
	}
}
