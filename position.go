package millrace

import (
	"strconv"
	"strings"
	"time"
)

// An Origin is where a record was read.
type Origin struct {
	Topic     string
	Partition string

	// Offset is the record's own: its offset on Kafka, or its line in a file.
	Offset int64
}

// A Position is how far a partition of an input has been read, as for a query
// that is to see the effect of all the records before it.
type Position struct {
	Topic     string `json:"topic"`
	Partition string `json:"partition"`

	// Offset is one more than that of the last record.
	Offset int64 `json:"offset"`
}

// A Resume says where a job starts in an input in which it has no position: a
// Kafka topic that it has never read, or an input whose position in a savepoint
// does not apply. It applies once, and the job then goes on from its own
// position. Its text is that of the setting.
type Resume string

const (
	// FromStart reads all that the input holds. It is Kafka's "earliest".
	FromStart Resume = "start"

	// FromEnd passes over what a Kafka topic holds now. It is Kafka's "latest".
	FromEnd Resume = "end"
)

// FromTime starts each partition of a Kafka topic at its first record whose
// Kafka timestamp is t or later.
func FromTime(t time.Time) Resume { return Resume(t.UTC().Format(time.RFC3339Nano)) }

// FromOffsets gives a number for each partition, in order. On Kafka it is the
// offset of the first record to read. In the embedded runtime it is how many
// rows to pass over.
func FromOffsets(offsets ...int64) Resume {
	numbers := make([]string, len(offsets))
	for i, offset := range offsets {
		numbers[i] = strconv.FormatInt(offset, 10)
	}
	return Resume(strings.Join(numbers, "/"))
}
