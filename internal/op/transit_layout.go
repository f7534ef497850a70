package op

import "github.com/millrace-streams/millrace/internal/schema"

// The layout of a wrapper is that of the user's rows in it, which alone can change.

func (c changeCodec[V]) Layout() schema.Layout { return schema.OfCodec(c.row.Of) }

func (c answerCodec[F, R]) Layout() schema.Layout { return schema.OfCodec(c.row.Of) }
