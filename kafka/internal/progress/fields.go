package progress

// Fields are the names that a task has in the log, and how it gives their numbers.
type Fields struct{ list []field }

type field struct {
	name string
	save func(dst []int64) []int64
}

// Track adds a name. save appends its numbers at each commit.
func (f *Fields) Track(name string, save func(dst []int64) []int64) {
	f.list = append(f.list, field{name, save})
}

// Entry returns the present numbers of all the names, in the space of an earlier entry.
func (f *Fields) Entry(e Entry) Entry {
	e = e.Reset()
	var numbers []int64
	for _, field := range f.list {
		numbers = field.save(numbers[:0])
		e = e.Add(field.name, numbers...)
	}
	return e
}
