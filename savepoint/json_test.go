package savepoint_test

import (
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/millracetest"
)

// On a topic, a JSON row that lacks a field is bad. In a store, the field is new.
func TestAJSONStoreGainsAField(t *testing.T) {
	type older struct {
		Orders int64
		Last   int64
	}
	for _, c := range []codec.Codec[tallyV2]{
		codec.JSON[tallyV2](),
		codec.Migrate(nil, codec.JSON[tallyV2](), func(tallyV1) (tallyV2, error) { return tallyV2{}, nil }),
	} {
		d := millracetest.New(t, tallying(codec.JSON[older](), func(o older, n int64) older { return older{o.Orders + 1, n} }), millracetest.Config{})
		millracetest.InputOf(d, orders).Put("a", 5, at(1))
		d.Upgrade(tallying(c, func(v tallyV2, n int64) tallyV2 { return tallyV2{v.Orders + 1, n, v.Sum + n} }))
		millracetest.InputOf(d, orders).Put("a", 7, at(2))
		if got := millracetest.Rows(d, millrace.Store[string, tallyV2]{Name: "tallies"})["a"]; got != (tallyV2{2, 7, 7}) {
			t.Errorf("the tally is %v", got)
		}
	}
}
