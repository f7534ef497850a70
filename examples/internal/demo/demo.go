// Package demo lets a program use the test driver, which sends records one at a
// time and so shows exactly what each of them causes.
package demo

import "log"

// T stands in for a *testing.T.
type T struct{ cleanups []func() }

// Helper does nothing.
func (*T) Helper() {}

// Fatalf ends the program.
func (*T) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// Cleanup adds a function for Close to call.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Close calls the cleanup functions, last first.
func (t *T) Close() {
	for _, f := range t.cleanups {
		defer f()
	}
}
