package jsonschema

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/schema"
)

// Layout tells a snapshot which fields a store's values have.
func (c *framed[T]) Layout() schema.Layout {
	layout := schema.OfCodec(codec.JSON[T]())
	layout.Format = schema.Custom + c.Format()
	return layout
}
