// Package connector is the contract between the embedded runtime and its inputs
// and outputs. A [Source] is a replayable input, and a [Sink] an output that
// commits in two phases. Package local has aliases of these names, and package
// millracetest has suites that check an implementation.
package connector
