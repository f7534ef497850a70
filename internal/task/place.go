package task

// Place words where a record was read, for a log.
func (t *Task) Place(m *Meta) string { return t.place(m) }
