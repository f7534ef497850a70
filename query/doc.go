// Package query reads the stores of a running application, from inside it or
// over HTTP.
//
// A reader such as [KeyValue] or [Versioned] is made from a store's declaration
// and an [App]: that of either runtime, or a [Client] in another program. It
// finds each key's partition wherever that is, and stays valid through restarts
// and rebalances. An answer is right, or marked as stale if that was allowed, or
// an error: never a false absence or a silently partial scan.
//
// [Listen] and [NewServer] serve every named store as JSON, beside the status,
// the metrics and the console. Instances reach each other through them.
package query
