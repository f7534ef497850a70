package schema

// ForState returns the form of a codec that reads what an earlier version of its
// type wrote, where a field that has been added since is zero. On a topic, a
// missing field may be an error instead. Most codecs have only one form.
func ForState[C any](codec C) C {
	if c, ok := any(codec).(interface{ ForState() C }); ok {
		return c.ForState()
	}
	return codec
}
