package protobuf_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/internal/fake"
	"github.com/millrace-streams/millrace/codec/protobuf"
	"github.com/millrace-streams/millrace/codec/protobuf/internal/shop"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/millracetest"
)

var (
	records = millrace.Topic[string, []byte]{Name: "records"}
	noon    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

// A basket holds messages in the ways that an accumulator may.
type basket struct {
	Sum  *shop.Order
	Seen []millrace.Optional[*shop.Order]
}

func TestMessagesInAJob(t *testing.T) {
	r := fake.New(t)
	orders := protobuf.New[*shop.Order](protobuf.Options{Registry: r.Client(), Subject: "s"})
	baskets := millrace.Store[string, basket]{Name: "baskets", Initial: func() basket {
		return basket{Sum: &shop.Order{Payment: &shop.Order_Cash{Cash: new(shop.Money)}}}
	}}
	sums := millrace.Topic[string, *shop.Order]{Name: "sums", ValueCodec: orders}

	topology := millrace.NewTopology()
	topology.SkipFailures()
	decoded := millrace.TryMap(millrace.Read(topology, records), func(_ context.Context, _ string, data []byte) (*shop.Order, error) {
		return orders.Decode(data)
	})
	table := millrace.Aggregate(decoded, baskets, func(_ string, b basket, o *shop.Order) basket {
		b.Sum.GetCash().Cents += o.GetId()
		b.Seen = append(b.Seen, millrace.Some(o))
		return b
	})
	millrace.Map(table.Updates(), func(_ string, b basket) *shop.Order { return b.Sum }).Write(sums)
	d := millracetest.New(t, topology, millracetest.Config{})
	send := func(data []byte) { millracetest.InputOf(d, records).Put("k", data, noon) }
	record := fake.Must(orders.Append(nil, &shop.Order{Id: 5}))

	r.Status.Store(http.StatusServiceUnavailable)
	if err := d.Try(func() { send(record) }); !errors.Is(err, codec.ErrUnavailable) {
		t.Fatalf("with the registry down, the job gave %v", err)
	}
	r.Status.Store(0)
	d.Crash()
	send(record)
	send([]byte("junk"))
	send(record)

	r.Status.Store(http.StatusServiceUnavailable) // state does not need the registry
	d.Restart()
	send(record)
	got := millracetest.Values(d, sums)
	for i, want := range []int64{5, 10, 15} {
		if len(got) != 3 || got[i].GetCash().GetCents() != want {
			t.Fatalf("the sums are %v", got)
		}
	}
	if seen := millracetest.Rows(d, baskets)["k"].Seen; len(seen) != 3 || seen[0].Value.GetId() != 5 {
		t.Errorf("the basket holds %v", seen)
	}
}

func TestAMessageWeighsOnlyItself(t *testing.T) {
	m := &shop.Money{Currency: "EUR"}
	m.ProtoReflect() // which points it to the description of its type
	if size := types.Of[*shop.Money]().Weigh(types.Ptr(&m)); size > 100 {
		t.Errorf("it weighs %d bytes", size)
	}
}
