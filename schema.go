package millrace

import (
	"reflect"

	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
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
func watermarkCodec(s *step, topic string, t *types.Type) types.Codec {
	c := stateCodec(s, t, nil, nil)
	s.graph.Catalog().Add(schema.Store{Name: schema.WatermarkOf(topic), Value: schema.OfCodec(c, t.Go)}, nil)
	return c
}

// schemaOf returns how a store of s is encoded, and records that for snapshots.
// chosen is the store's own codec, and inherited the one that its values came
// with. Either may be nil.
func schemaOf(s *step, name string, key, value *types.Type, chosen, inherited types.Codec) state.Schema {
	s.graph.Codecs().Declare(value, chosen)
	c := stateCodec(s, value, chosen, inherited)
	s.graph.Catalog().AddForeignCheck(name, value, c)
	c = schema.ForState(c)
	described := schema.Of(name, key.Go, value.Go, c)
	var migrations []schema.Migration
	if m, ok := c.(migrator); ok {
		switchable := &switchCodec{migrator: m}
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
	return state.Schema{Name: name, Key: s.keyOf(key), Value: value, Codec: c}
}

// stateCodec returns the chosen codec, or else the default. The inherited one
// stands in for that if it migrates, or if the default refuses the type.
func stateCodec(s *step, t *types.Type, chosen, inherited types.Codec) types.Codec {
	if _, migrates := inherited.(migrator); chosen == nil && migrates {
		chosen = inherited
	}
	if chosen == nil {
		c, err := coding.State(t)
		if err == nil {
			return c
		}
		if chosen = inherited; chosen == nil {
			s.buildError("%w", err)
			return nil
		}
	}
	if other, ok := chosen.(*switchCodec); ok {
		return other.migrator // its switch is another store's
	}
	if err := coding.Check(chosen); err != nil {
		s.buildError("%w", err)
	}
	return chosen
}

// A migrator is a result of codec.Migrate.
type migrator interface {
	types.Codec
	Upgrades() []schema.Upgrade
}

// A switchCodec is a migrator in one store.
type switchCodec struct {
	migrator
	upgrade func([]byte, types.Ptr) error // set only while a restore rewrites a row
}

func (c *switchCodec) Decode(data []byte, v types.Ptr) error {
	if c.upgrade != nil {
		return c.upgrade(data, v)
	}
	return c.migrator.Decode(data, v)
}
