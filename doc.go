// Package millrace builds typed stream-processing topologies, with tables,
// joins, event-time windows and durable state.
//
// Declare [Topic] and [Store] values once, connect them in a [Topology], and
// hand that to a runtime: package local to run it in this process, package
// kafka to run it on Apache Kafka, or package millracetest to test it.
//
// A [Stream] is a sequence of events, and a [Table] is the current row of each
// key. Operators that change a type or keep state are functions, and the rest
// are methods.
//
// The functions that you pass to operators are called from several goroutines,
// one for each partition. They must not change the values that they are given,
// except for an accumulator. If one panics, the record goes to the topology's
// failure policy.
//
// Later releases may add fields to structs, so write their literals with field
// names. They may also add constants, such as a [CauseKind]. Only the library
// implements the interfaces that have unexported methods.
package millrace
