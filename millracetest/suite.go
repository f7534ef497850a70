package millracetest

import (
	"fmt"
	"reflect"
)

// A suite is what the suites for codecs, sources and sinks share.
type suite[T any] struct {
	TB
	subject string
	equal   func(a, b T) bool
}

func newSuite[T any](tb TB, subject string, equal func(a, b T) bool) suite[T] {
	if equal == nil {
		equal = func(a, b T) bool { return reflect.DeepEqual(a, b) }
	}
	return suite[T]{tb, subject, equal}
}

// need fails the test with the rule that was broken, unless ok.
func (s suite[T]) need(ok bool, format string, args ...any) {
	s.Helper()
	if !ok {
		s.Fatalf("millracetest: the %s: %s", s.subject, fmt.Sprintf(format, args...))
	}
}

func (s suite[T]) succeed(err error, doing string) {
	s.Helper()
	s.need(err == nil, "%s failed: %v", doing, err)
}
