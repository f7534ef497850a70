package coding

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Migration is the arguments of codec.Migrate.
type Migration struct {
	Old, New *types.Type
	From, To types.Codec
	Convert  func(old, v types.Ptr) error
}

// Codec returns the result of codec.Migrate.
func (m Migration) Codec() types.Codec {
	from, to := schema.ForState(m.From), m.To
	if from == nil {
		from = forState(m.Old)
	}
	if to == nil {
		to = forState(m.New)
	}
	c := &migrating{Codec: to, typ: m.New, refusal: cmp.Or(Check(to), Check(from))}
	if m.Convert == nil {
		c.refusal = fmt.Errorf("codec: Migrate from %v was given no function to convert with; pass one", m.Old)
	}
	if inner, ok := to.(*migrating); ok {
		c.upgrades = inner.Upgrades()
	}
	c.upgrades = append(c.upgrades, schema.Upgrade{From: schema.OfCodec(from, m.Old.Go), Decode: func(data []byte, v types.Ptr) error {
		old := m.Old.New()
		if err := from.Decode(data, old); err != nil {
			return err
		}
		return m.Convert(old, v)
	}})
	return c
}

type migrating struct {
	types.Codec
	typ      *types.Type
	upgrades []schema.Upgrade
	refusal  error
}

func (m *migrating) Check() error { return m.refusal }

func (m *migrating) ForState() types.Codec {
	return &migrating{schema.ForState(m.Codec), m.typ, m.upgrades, m.refusal}
}

func (m *migrating) Layout() schema.Layout { return schema.OfCodec(m.Codec, m.typ.Go) }

func (m *migrating) Upgrades() []schema.Upgrade { return slices.Clone(m.upgrades) }
