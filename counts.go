package millrace

// Counts say what has become of the records that a topology was given.
type Counts struct {
	// Read and Written are the records of all inputs and of all outputs.
	Read, Written int64

	// Late records came after their window had closed, their interval in a join of
	// streams had passed, or their time had left a table's history.
	Late int64

	// Dropped are tombstones read as a stream, writes older than a versioned
	// store's history or a processor's window store's retention, and the writes
	// out of order that a join of tables leaves out.
	Dropped int64

	// Ahead records were so far past the wall clock that they moved no watermark.
	Ahead int64

	// Failed records went to the failure policy.
	Failed int64
}
