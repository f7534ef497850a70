package schema_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/codec/avro"
	"github.com/millrace-streams/millrace/codec/jsonschema"
	"github.com/millrace-streams/millrace/codec/registry"
	"github.com/millrace-streams/millrace/internal/schema"
)

type (
	cents  struct{ Cents int64 }
	total  struct{ Total int64 }
	tagged struct {
		Total int64 `cbor:"Cents" json:"Cents" avro:"Cents"`
	}
	aliased struct {
		Total int64 `avro:",alias=Cents"`
	}
	centsLines    struct{ Lines map[string][]*cents }
	aliasedLines  struct{ Lines map[string][]*aliased }
	nested[T any] struct{ Lines map[string][]*T }
	own[T any]    struct{ codec.Codec[T] }
)

// unused is never called: a codec asks its registry only when it has a value in hand.
var unused = registry.New(registry.Config{URLs: []string{"http://127.0.0.1:1"}})

func inAvro[T any]() schema.Layout {
	return layoutOf(avro.New[T](avro.Options{Registry: unused}))
}

func inFramedJSON[T any]() schema.Layout {
	return layoutOf(jsonschema.New[T](jsonschema.Options{Registry: unused}))
}

func values(l schema.Layout) schema.Store { return schema.Store{Name: "s", Value: l} }
func keys(l schema.Layout) schema.Store   { return schema.Store{Name: "s", Key: l} }

// saved returns stores as a snapshot gives them back.
func saved(t *testing.T, stores ...schema.Store) (back []schema.Store) {
	data, err := json.Marshal(stores)
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil {
		t.Fatal(err)
	}
	return back
}

func checkFits(t *testing.T, c *schema.Catalog, old []schema.Store, want string) {
	t.Helper()
	if err := c.Fits(old); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func catalogOf(s schema.Store, migrations ...schema.Migration) *schema.Catalog {
	c := new(schema.Catalog)
	c.Add(s, migrations)
	return c
}

func TestNoFieldVanishesWithoutConsent(t *testing.T) {
	type pair struct{ From, To string }
	for name, c := range map[string]struct {
		old, now schema.Store
		want     string
	}{
		"renamed":        {values(state[cents]()), values(state[total]()), "`cbor:\"Cents\"`"},
		"tagged":         {values(state[cents]()), values(state[tagged]()), ""},
		"nested":         {values(state[nested[cents]]()), values(state[nested[total]]()), "Lines[][]*.Cents of its value is gone"},
		"in a map's key": {values(state[map[cents]int]()), values(state[map[total]int]()), "[key].Cents"},
		"JSON":           {values(layoutOf(codec.JSON[cents]())), values(layoutOf(codec.JSON[total]())), "`json:\"Cents\"`"},
		"JSON, tagged":   {values(layoutOf(codec.JSON[cents]())), values(layoutOf(codec.JSON[tagged]())), ""},
		"JSON, framed":   {values(inFramedJSON[cents]()), values(inFramedJSON[total]()), "`json:\"Cents\"`"},
		"Avro":           {values(inAvro[cents]()), values(inAvro[total]()), "`avro:\"Cents\"`"},
		"Avro, tagged":   {values(inAvro[cents]()), values(inAvro[tagged]()), ""},
		"Avro, aliased":  {values(inAvro[centsLines]()), values(inAvro[aliasedLines]()), ""},
		"a user's codec": {values(layoutOf(own[cents]{})), values(layoutOf(own[total]{})), "the codec reads it into another field"},
		"key, renamed":   {keys(key[cents]()), keys(key[total]()), "`cbor:\"Cents\"`"},
		"key, tagged":    {keys(key[cents]()), keys(key[tagged]()), ""},
		"key, untagged":  {keys(key[tagged]()), keys(key[total]()), ""},
		"key, replaced":  {keys(key[pair]()), keys(key[struct{ Target, Source string }]()), "From of its key is gone, and Target has its place"},
		"key, reordered": {keys(key[pair]()), keys(key[struct{ To, From string }]()), "has moved"},
		"no parts known": {values(schema.Layout{Format: "custom Avro with a registry"}), values(inAvro[total]()), ""},
	} {
		t.Run(name, func(t *testing.T) {
			catalog := catalogOf(c.now)
			checkFits(t, catalog, saved(t, c.old), c.want)
			if strings.HasPrefix(name, "key") {
				return
			}
			catalog.AllowDrop(reflect.TypeFor[total](), []string{"Cents"})
			checkFits(t, catalog, saved(t, c.old), "")
		})
	}
}

func TestAMigrationMustReadEveryField(t *testing.T) {
	now := values(state[string]())
	checkFits(t, catalogOf(now, schema.Migration{From: state[total]()}), saved(t, values(state[cents]())), "does not fit")
	checkFits(t, catalogOf(now, schema.Migration{From: state[tagged]()}), saved(t, values(state[cents]())), "needs its migration")
}

func TestRowsThatAreNotRewrittenKeepTheirHistory(t *testing.T) {
	after := func(old, now schema.Layout) []schema.Store {
		once := saved(t, schema.Following(saved(t, values(old)), []schema.Store{values(now)})...)
		return saved(t, schema.Following(once, []schema.Store{values(now)})...)
	}
	dropped := after(state[nested[cents]](), state[nested[total]]())
	checkFits(t, catalogOf(values(state[nested[total]]())), dropped, "")
	checkFits(t, catalogOf(values(state[nested[struct{ Cents, Total int64 }]]())), dropped, "Lines[][]*.Cents of its value was dropped and is back")
	checkFits(t, catalogOf(values(state[nested[struct {
		Cents int64 `cbor:"NewName"`
		Total int64
	}]]())), dropped, "")

	renamed := after(inAvro[cents](), inAvro[aliased]())
	checkFits(t, catalogOf(values(inAvro[aliased]())), renamed, "")
	checkFits(t, catalogOf(values(inAvro[total]())), renamed, "the field Cents of its value is gone")
}
