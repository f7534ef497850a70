// Package bench holds the benchmarks that go through the public API and the
// real runtime. docs/performance.md has their figures and how to run them.
package bench
