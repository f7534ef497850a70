package state

import "strings"

const replicaSuffix = "/replica"

// Replica returns the name of a store of any kind whose rows are not shared
// among tasks by key. Every task that has it, in whichever stage, holds all the
// same rows at a checkpoint, so any saved copy can fill any other.
func Replica(name string) string { return name + replicaSuffix }

// IsReplica reports whether a store is a [Replica] or an inner part of one.
func IsReplica(name string) bool { return strings.Contains(name+"/", replicaSuffix+"/") }
