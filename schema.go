package millrace

import (
	"reflect"

	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// DropFields says that the saved values of some fields, which the struct T no
// longer has, may be discarded. It holds wherever the topology keeps a T, also
// inside another type. Without it a start that would lose them is refused, since a
// field that is renamed would silently start from zero.
//
// The names are those that the fields were saved under: their tags' if they had
// any. The call is needed until the job has run once without the fields.
func DropFields[T any](t *Topology, names ...string) {
	g, owner := graph.Of(t), reflect.TypeFor[T]()
	if owner.Kind() != reflect.Struct {
		g.AddError(&graph.Node{Kind: "DropFields", Site: callSite()}, "%v is not a struct; give the type that had the fields", owner)
	}
	g.Catalog().AllowDrop(owner, names)
}

// watermarkCodec returns the codec of a custom watermark's state, and records its
// layout for snapshots.
func watermarkCodec[S any](s *step, topic string) codec.Codec[S] {
	c := stateCodec[S](s, nil, nil)
	s.graph.Catalog().Add(schema.Store{Name: schema.WatermarkOf(topic), Value: schema.OfCodec(c)}, nil)
	return c
}

// schemaOf returns how a store of s is encoded, and records that for snapshots.
// chosen is the store's own codec, and inherited the one that its values came
// with. Either may be nil.
func schemaOf[K comparable, V any](s *step, name string, chosen, inherited codec.Codec[V]) state.Schema[K, V] {
	task.Declare(s.graph.Codecs(), chosen)
	c := stateCodec(s, chosen, inherited)
	schema.AddForeignCheck(s.graph.Catalog(), name, c)
	c = schema.ForState(c)
	described := schema.Of[K](name, c)
	var migrations []schema.Migration
	if m, ok := c.(migrator[V]); ok {
		switchable := &switchCodec[V]{migrator: m}
		for _, upgrade := range m.Upgrades() {
			migrations = append(migrations, schema.Migration{From: upgrade.From, Switch: func(on bool) {
				if switchable.upgrade = nil; on {
					switchable.upgrade = upgrade.Decode
				}
			}})
		}
		c = switchable
	}
	s.graph.Catalog().Add(described, migrations)
	return state.Schema[K, V]{Name: name, Order: orderOf[K](s), Codec: c}
}

// stateCodec returns the chosen codec, or else the default. The inherited one
// stands in for that if it migrates, or if the default refuses the type.
func stateCodec[V any](s *step, chosen, inherited codec.Codec[V]) codec.Codec[V] {
	if _, migrates := inherited.(migrator[V]); chosen == nil && migrates {
		chosen = inherited
	}
	if chosen == nil {
		c, err := codec.State[V]()
		if err == nil {
			return c
		}
		if chosen = inherited; chosen == nil {
			s.buildError("%w", err)
			return nil
		}
	}
	if other, ok := chosen.(*switchCodec[V]); ok {
		return other.migrator // its switch is another store's
	}
	if err := codec.Check(chosen); err != nil {
		s.buildError("%w", err)
	}
	return chosen
}

// A migrator is a result of [codec.Migrate].
type migrator[V any] interface {
	codec.Codec[V]
	Upgrades() []schema.Upgrade[V]
}

// A switchCodec is a migrator in one store.
type switchCodec[V any] struct {
	migrator[V]
	upgrade func([]byte) (V, error) // set only while a restore rewrites a row
}

func (c *switchCodec[V]) Decode(data []byte) (V, error) {
	if c.upgrade != nil {
		return c.upgrade(data)
	}
	return c.migrator.Decode(data)
}
