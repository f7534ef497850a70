package process

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Contents is how timers and keyed state are read from outside, through [task.Store].
type Contents struct {
	Kind ContentKind
	Key  *types.Key

	// Entry and Value are nil if an [Item] has none.
	Entry, Value *types.Type

	// Each visits what is stored, even if that has expired. It only lends the Items.
	Each func(visit func(Item))
}

// A ContentKind says what an [Item] is.
type ContentKind int

// The kinds of [Contents].
const (
	OfTimers  ContentKind = iota // in the order that they will fire
	OfValues                     // a key's value, or an element of its list
	OfEntries                    // an entry of a key's map
)

// An Item is one row of [Contents].
type Item struct {
	Key, Entry, Value types.Ptr
	Time              int64 // of a timer
}

func (p *Processor) expose(name string, c Contents) { *task.Store[*Contents](p.Task, name) = &c }
