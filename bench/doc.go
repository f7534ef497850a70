// Package bench holds the benchmarks that go through the public API and the
// real runtime. Beneath it is bench/run, which compares Millrace with Flink and
// Kafka Streams. docs/performance.md has the figures and how to get them.
package bench
