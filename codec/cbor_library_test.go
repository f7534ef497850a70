package codec

import (
	"reflect"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

// State must come back as it was, which is why the package has a coder of its own.
// fxamacker/cbor changes each of these values with no error.
func TestCBORKeepsWhatTheLibraryChanges(t *testing.T) {
	type Inner struct{ ID int }
	type state struct {
		Inner
		ID     int
		Hidden int   `json:"-"`
		Empty  []int `json:",omitempty"`
		ToNil  *[]int
	}
	for name, v := range map[string]state{
		"a shadowed field":              {Inner: Inner{ID: 1}},
		"a field that JSON leaves out":  {Hidden: 1},
		"an empty slice with omitempty": {Empty: []int{}},
		"a pointer to nil":              {ToNil: new([]int)},
	} {
		if got := roundTrip(t, CBOR[state](), v); !reflect.DeepEqual(got, v) {
			t.Errorf("%s: got %+v, want %+v", name, got, v)
		}
		var got state
		data, err := cbor.Marshal(v)
		if err == nil {
			err = cbor.Unmarshal(data, &got)
		}
		if err != nil || reflect.DeepEqual(got, v) {
			t.Errorf("%s: the library no longer changes it silently: %+v, %v", name, got, err)
		}
	}
}
