package window

import (
	"testing"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// Repartition topics hold these bytes. Every later release must read them, so they never change.
func TestAPartialInAShuffle(t *testing.T) {
	const stored = "\xac\x02sum"
	accs, err := coding.State(types.Of[string]())
	if err != nil {
		t.Fatal(err)
	}
	c := PartialCodec{Type: PartialOf(types.Of[string]()), Acc: accs}
	p := c.Type.New()
	if err := c.Decode([]byte(stored), p); err != nil || *types.As[string](p) != "sum" || *recordsOf(c.Type, p) != 300 {
		t.Errorf("got %q of %d records, %v", *types.As[string](p), *recordsOf(c.Type, p), err)
	}
	if data, err := c.Append(nil, p); err != nil || string(data) != stored {
		t.Errorf("got %q, %v; want %q", data, err, stored)
	}
	if c.Decode(nil, p) == nil {
		t.Error("no bytes were taken for a partial")
	}
}
