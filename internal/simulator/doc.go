// Package simulator tests that replays agree. From a seed it makes a topology and
// its input, drives the real tasks through a random schedule of reads, deliveries,
// checkpoints, crashes and rescales, and compares what they commit with the
// answer of package model. It also checks that no operator's watermark falls,
// and that results which are due do not wait for the input to end.
//
//	go test ./internal/simulator                              # a fixed set of seeds
//	go test ./internal/simulator -v -duration 20m -timeout 0  # new seeds for that long
//	go test ./internal/simulator -v -seed 42                  # one run, described
package simulator
