package task_test

import (
	"reflect"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

func FuzzRecordCodec(f *testing.F) {
	order, err := typeinfo.OrderOf[string]()
	if err != nil {
		f.Fatal(err)
	}
	value, err := codec.State[int64]()
	if err != nil {
		f.Fatal(err)
	}
	c := task.RecordCodec[string, int64]{Key: order, Value: value}
	seed, err := c.Append(nil, task.Record[string, int64]{Key: "k", Value: 7, Meta: task.Meta{
		Time: 5, Watermark: -1 << 63, Offset: 3, Origin: 1<<32 - 1, Headers: task.Headers{}.With("a", "b").With("", "\xff"),
	}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := c.Decode(data)
		if err != nil {
			return
		}
		if data, err = c.Append(nil, r); err != nil {
			t.Fatal(err)
		}
		if again, err := c.Decode(data); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
