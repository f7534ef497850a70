package savepoint_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

type tallyV1 struct {
	Orders int32
	Note   string
	Last   int64
}

type tallyV2 struct {
	Orders int64 // widened
	Last   int64
	Sum    int64 // added; Note is gone
}

type tallyV3 struct {
	Orders int64
	Last   string // changed
}

// tallying keeps a tally of one type in a plain and in a versioned store.
func tallying[T any](c codec.Codec[T], add func(T, int64) T) *millrace.Topology {
	t := millrace.NewTopology()
	in := millrace.Read(t, orders)
	fold := func(_ string, tally T, n int64) T { return add(tally, n) }
	millrace.Aggregate(in, millrace.Store[string, T]{Name: "tallies", Codec: c}, fold)
	millrace.Aggregate(in, millrace.VersionedStore[string, T]{Name: "history", Codec: c}, fold)
	return t
}

func v1() *millrace.Topology {
	return tallying(nil, func(t tallyV1, n int64) tallyV1 { return tallyV1{t.Orders + 1, t.Note + "x", n} })
}

func v3(c codec.Codec[tallyV3]) *millrace.Topology {
	return tallying(c, func(t tallyV3, _ int64) tallyV3 { return tallyV3{t.Orders + 1, t.Last + "!"} })
}

func expectTally[T comparable](t *testing.T, d *millracetest.Driver, key string, want T) {
	t.Helper()
	plain := millracetest.Rows(d, millrace.Store[string, T]{Name: "tallies"})[key]
	versioned := millracetest.AsOf(d, millrace.VersionedStore[string, T]{Name: "history"}, key, at(100)).Value
	if plain != want || versioned != want {
		t.Errorf("%s has %v and %v, want %v", key, plain, versioned, want)
	}
}

func startedOnV1(t *testing.T, test func(*testing.T, *millracetest.Driver)) {
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		t.Run(backend.String(), func(t *testing.T) {
			d := millracetest.New(t, v1(), millracetest.Config{Backend: backend, Partitions: 2})
			millracetest.InputOf(d, orders).Put("a", 7, at(1))
			millracetest.InputOf(d, orders).Put("b", 9, at(1))
			test(t, d)
		})
	}
}

func TestFieldsMayComeAndGo(t *testing.T) {
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		v2 := tallying(nil, func(t tallyV2, n int64) tallyV2 { return tallyV2{t.Orders + 1, n, t.Sum + n} })
		millrace.DropFields[tallyV2](v2, "Note")
		d.Upgrade(v2)
		millracetest.InputOf(d, orders).Put("a", 5, at(2))
		expectTally(t, d, "a", tallyV2{2, 5, 5})
		expectTally(t, d, "b", tallyV2{1, 9, 0})

		// A field that comes back has forgotten its past, in rows never written since too.
		type tallyV4 struct{ Note string }
		v4 := tallying(nil, func(t tallyV4, _ int64) tallyV4 { return t })
		millrace.DropFields[tallyV4](v4, "Orders", "Last", "Sum")
		d.Upgrade(v4)
		expectTally(t, d, "b", tallyV4{})
	})
}

func TestAFieldThatIsGoneIsRefused(t *testing.T) {
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		dir := filepath.Join(t.TempDir(), "savepoint")
		d.Savepoint(dir)
		for _, err := range savepoint.Rows(t.Context(), open(t, dir), millrace.Store[string, tallyV2]{Name: "tallies"}) {
			refused(t, err, "the field Note of its value is gone")
		}
		refused(t, d.Try(func() { d.Upgrade(tallying(nil, func(t tallyV2, _ int64) tallyV2 { return t })) }),
			`store "tallies"`, `store "history"`, "the field Note of its value is gone", `cbor:"Note"`, `millrace.DropFields[savepoint_test.tallyV2](topology, "Note")`)
	})
}

var (
	referred = millrace.Topic[string, int64]{Name: "products"}
	joined   = millrace.Topic[string, int64]{Name: "joined"}
)

// referring adds to each order the number of one product, which it holds in a T.
func referring[T any](c codec.Codec[T], wrap func(int64) T, unwrap func(T) int64) *millrace.Topology {
	t := millrace.NewTopology()
	numbers := millrace.ReadTable(t, referred, millrace.Store[string, int64]{Name: "products"})
	products := millrace.MapTable(numbers, func(_ string, n int64) T { return wrap(n) }).WithCodec(c)
	millrace.JoinForeignKey(millrace.ReadTable(t, orders, sold), products,
		func(string, int64) millrace.Optional[string] { return millrace.Some("product") },
		func(_ string, n int64, product T) int64 { return n + unwrap(product) }).Write(joined)
	return t
}

// observing has a watermark with the state S, and a map with the keys E.
func observing[S any, E comparable]() *millrace.Topology {
	t, topic := millrace.NewTopology(), orders
	topic.Watermark = millrace.CustomWatermark(func(_ *S, _ string, _ int64, at time.Time) millrace.Optional[time.Time] { return millrace.Some(at) })
	p := millrace.NewProcessor[string](t)
	millrace.UseMapState[E](p, millrace.State[int64]{Name: "seen"})
	millrace.OnRecord(p, millrace.Read(t, topic), func(millrace.Context, string, int64) error { return nil })
	return t
}

// A foreign-key join keeps the right table's rows twice: by their keys, and as answers.
func TestAMigrationReachesTheAnswersOfAForeignKeyJoin(t *testing.T) {
	d := millracetest.New(t, referring(nil, func(n int64) tallyV1 { return tallyV1{Last: n} }, func(t tallyV1) int64 { return t.Last }), millracetest.Config{})
	millracetest.InputOf(d, referred).Put("product", 40, at(1))
	millracetest.InputOf(d, orders).Put("a", 1, at(2))
	toSum := codec.Migrate(nil, nil, func(old tallyV1) (tallyV2, error) { return tallyV2{Sum: old.Last}, nil })
	d.Upgrade(referring(toSum, func(n int64) tallyV2 { return tallyV2{Sum: n} }, func(t tallyV2) int64 { return t.Sum }))
	millracetest.InputOf(d, orders).Put("a", 2, at(3))
	if got := millracetest.Values(d, joined); !slices.Equal(got, []int64{41, 42}) {
		t.Errorf("got %v, want 41 and 42", got)
	}
}

func TestTheStateOfAWatermarkAndTheKeysOfAMapAreChecked(t *testing.T) {
	d := millracetest.New(t, observing[tallyV1, string](), millracetest.Config{})
	refused(t, d.Try(func() { d.Upgrade(observing[tallyV2, int64]()) }),
		`"watermark of orders"`, "the field Note of its value is gone", `store "seen"`, "its entries' key was saved as string and is now int64")
}

func TestAChangedFieldIsRefusedUnlessItIsMigrated(t *testing.T) {
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		refused(t, d.Try(func() { d.Upgrade(v3(nil)) }),
			`store "tallies"`, `store "history"`, "the field Last of its value was saved as int64 and is now string", "codec.Migrate")
	})
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		converted := 0
		d.Upgrade(v3(codec.Migrate(nil, nil, func(old tallyV1) (tallyV3, error) {
			converted++
			return tallyV3{int64(old.Orders), strconv.FormatInt(old.Last, 10)}, nil
		})))
		millracetest.InputOf(d, orders).Put("a", 5, at(2))
		d.Restart()
		d.Rescale(3, millrace.LSM)
		expectTally(t, d, "a", tallyV3{2, "7!"})
		expectTally(t, d, "b", tallyV3{1, "9"})
		if converted != 4 {
			t.Errorf("%d values were converted, want the 4 that were saved", converted)
		}
	})
}

func TestAFailedMigrationNamesTheStore(t *testing.T) {
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		refused(t, d.Try(func() {
			d.Upgrade(v3(codec.Migrate(nil, nil, func(tallyV1) (tallyV3, error) { return tallyV3{}, errors.New("no way") })))
		}), `store "`, "no way")
	})
}

func TestAChangedCodecIsRefusedUnlessItIsMigrated(t *testing.T) {
	same := func(t tallyV1, _ int64) tallyV1 { return t }
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		refused(t, d.Try(func() { d.Upgrade(tallying(codec.JSON[tallyV1](), same)) }), "struct in cbor encoding and is now struct in json encoding")
	})
	startedOnV1(t, func(t *testing.T, d *millracetest.Driver) {
		d.Upgrade(tallying(codec.Migrate(nil, codec.JSON[tallyV1](), func(t tallyV1) (tallyV1, error) { return t, nil }), same))
		d.Upgrade(tallying(codec.JSON[tallyV1](), same))
		expectTally(t, d, "b", tallyV1{1, "x", 9})
	})
}
