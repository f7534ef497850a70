package capture

import (
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-streams/millrace/connector/postgres/internal/catalog"
	"github.com/millrace-streams/millrace/connector/postgres/internal/link"
	"github.com/millrace-streams/millrace/connector/postgres/internal/slot"
	"github.com/millrace-streams/millrace/internal/runenv"
)

// A storage shows whether ALTER COLUMN ... TYPE may have changed a table's values, which
// the log leaves out. That gives the table new files and alters a column. VACUUM FULL and
// TRUNCATE do only the first, and other changes of a column only the second.
type storage struct {
	Files uint64 `json:"files"`

	// Key and Values list the transactions that last altered the columns that are read.
	Key    string `json:"key"`
	Values string `json:"values"`

	// Narrow says that the key has a smallint or an integer.
	Narrow bool `json:"narrow,omitempty"`
}

func (t *target) storage() (s storage) {
	var files []byte
	for _, l := range t.described.Leaves {
		files = fmt.Append(files, l.File, " ")
	}
	s.Files = xxhash.Sum64(files)
	for _, c := range t.described.Columns {
		switch i := slices.IndexFunc(t.match.Columns, func(read catalog.Column) bool { return read.Number == c.Number }); {
		case i >= t.match.Keys:
			s.Values += c.Altered + " "
		case i >= 0:
			s.Key, s.Narrow = s.Key+c.Altered+" ", s.Narrow || c.Type.Name == "int2" || c.Type.Name == "int4"
		}
	}
	return s
}

// checkRewritten has a table loaded again if its values may have changed. If its keys
// may have, the old ones are not known, unless they have only been made bigint.
func (r *run) checkRewritten(ctx context.Context, c *link.Conn, t *target) error {
	was, is := t.at.Storage, t.storage()
	switch rewritten := is.Files != was.Files; {
	case rewritten && is.Key != was.Key && (is.Narrow || !was.Narrow):
		return slot.Lost("a column of its primary key has been rewritten, and the log lacks the old keys")
	case rewritten && is.Values != was.Values:
		marker, err := r.slot.Mark(ctx, c)
		if err != nil {
			return err
		}
		t.at.reload()
		t.at.Load.Horizon = max(uint32(marker.XID), 1)
		runenv.Logger(ctx).Info("a column of a table has been rewritten, so its rows are read again", "table", t.Name.String())
	}
	t.at.Storage = is
	return nil
}
