package millrace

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
