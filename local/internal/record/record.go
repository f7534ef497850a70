// Package record reaches the fields of a [millrace.Record] whose types are known only
// at run time, for the sources and sinks whose rows are records.
package record

import "github.com/millrace-streams/millrace/internal/types"

// Columns are the fields of some [millrace.Record]s, in place.
type Columns struct{ Key, Value, Present, Time, Headers, NoKey types.Column }

// Split returns the fields of a column of records.
func Split(record *types.Type, rows types.Column) Columns {
	optional := record.Go.Field(1).Type
	value := record.FieldOf(rows, 1)
	return Columns{
		Key: record.FieldOf(rows, 0), Value: value, Present: value.Offset(optional.Field(1).Offset),
		Time: record.FieldOf(rows, 2), Headers: record.FieldOf(rows, 3), NoKey: record.FieldOf(rows, 4),
	}
}
