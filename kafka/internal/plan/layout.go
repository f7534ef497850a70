package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Layout has the shuffles that an application does without, because it has put the
// state where the records already are. That can be chosen only while the state is new.
// So it is recorded before any row is, and only ever grows.
type Layout struct {
	// Keys has, by changelog, the format by which a store's keys are partitioned. Nil is the default.
	Keys map[string]*types.KeyFormat `json:"keys,omitempty"`

	// Forwarded has the channels whose records stay in their partition.
	Forwarded []string `json:"forwarded,omitempty"`
}

// LayoutKey is the key of the layout in the progress log.
const LayoutKey = "layout"

// Agrees reports whether two layouts partition the stores that they both have alike.
func (l Layout) Agrees(other Layout) bool {
	for changelog, format := range l.Keys {
		if theirs, ok := other.Keys[changelog]; ok && !format.Equal(theirs) {
			return false
		}
	}
	return true
}

// Covers reports whether l has all that another layout has.
func (l Layout) Covers(other Layout) bool {
	union := l.With(other)
	return len(union.Keys) == len(l.Keys) && len(union.Forwarded) == len(l.Forwarded)
}

// With returns the union of two layouts that agree.
func (l Layout) With(other Layout) Layout {
	union := Layout{map[string]*types.KeyFormat{}, slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Forwarded, other.Forwarded))))}
	maps.Copy(union.Keys, other.Keys)
	maps.Copy(union.Keys, l.Keys)
	return union
}

func (l Layout) forwards(link Link) bool {
	return slices.ContainsFunc(link.ChannelNames, func(name string) bool { return slices.Contains(l.Forwarded, name) })
}

// keyedStores leaves out the copies of global tables.
func (p *Physical) keyedStores(s *graph.Stage) []Store {
	return slices.DeleteFunc(slices.Clone(p.StageStores[s.ID]), func(st Store) bool { return state.IsReplica(st.Name) })
}

// strayStore returns a store of a stage whose rows need not belong to their keys, if it has one.
// A savepoint gives each task such rows back as they were, beside keys that are partitioned anew.
func (p *Physical) strayStore(s *graph.Stage) string {
	for _, named := range p.Named {
		if named.Placement == queryable.Scattered && p.StageOf(named.Name) == s {
			return named.Name
		}
	}
	return ""
}

const throughSavepoint = "run the old topology, stop it with a savepoint, and start a new Application from that"

// formatStages gives each stage the format of its stores.
func (p *Physical) formatStages(recorded *Metadata) error {
	var errs []error
	for _, s := range p.Stages {
		first := ""
		for _, st := range p.keyedStores(s) {
			switch format := p.Layout.Keys[st.Changelog]; {
			case p.isNew(st, recorded):
			case first == "":
				first, s.KeyFormat = st.Name, format
			case !format.Equal(s.KeyFormat):
				errs = append(errs, fmt.Errorf("stores %q and %q meet by key, but each is partitioned as its own input is; %s", first, st.Name, throughSavepoint))
			}
		}
		if stray := p.strayStore(s); stray != "" && s.KeyFormat != nil {
			errs = append(errs, fmt.Errorf("the processor's store %q cannot be added beside store %q, which is partitioned as its input is; %s", stray, first, throughSavepoint))
		}
	}
	for _, l := range p.NamedLinks {
		if l.Route == graph.Forward && len(l.From.Inputs) == 0 && !l.From.KeyFormat.Equal(l.To.KeyFormat) {
			errs = append(errs, fmt.Errorf("%s now takes a table that is partitioned otherwise than its state; %s", l.Channels[0].To.Label(), throughSavepoint))
		}
	}
	return errors.Join(errs...)
}

func (p *Physical) isNew(st Store, recorded *Metadata) bool {
	_, laidOut := p.Layout.Keys[st.Changelog]
	return !laidOut && !slices.Contains(recorded.Internal, st.Changelog)
}

// Propose returns the plan's layout with that of its new stores. learn returns the format
// of an input's keys, or nil. Only the formats depend on it, so instances that learn
// different ones still agree on the topics and their partition counts.
func (p *Physical) Propose(recorded *Metadata, topics map[string]admin.Topic, learn func(*graph.Input) (*types.KeyFormat, error)) (Layout, error) {
	if err := p.formatStages(recorded); err != nil {
		return Layout{}, err
	}
	next := p.Layout.With(Layout{})
	// New state that is laid out could never be joined to the state of an application that has no layout.
	laysOut := len(recorded.Internal) == 0 || len(p.Layout.Keys) > 0
	tasks := map[*graph.Stage]int{} // of the stages whose count follows from an input's
	senders := func(l Link) int {
		if len(l.From.Inputs) > 0 {
			return topics[l.From.Inputs[0].Topic].Partitions
		}
		return tasks[l.From]
	}
	for _, s := range p.Stages {
		stores, inbound := p.keyedStores(s), p.Inbound(s)
		var chosen []Link
		if laysOut && len(stores) > 0 && !slices.ContainsFunc(stores, func(st Store) bool { return !p.isNew(st, recorded) }) {
			chosen = p.chooseForwards(s, senders)
		}
		for _, l := range chosen {
			next.Forwarded = append(next.Forwarded, l.ChannelNames...)
			switch {
			case len(l.From.Inputs) == 0:
				s.KeyFormat = l.From.KeyFormat
			case s.KeyFormat == nil:
				var err error
				if s.KeyFormat, err = learn(l.From.Inputs[0]); err != nil {
					return next, err
				}
			}
		}
		for _, st := range stores {
			if chosen != nil || s.KeyFormat != nil {
				next.Keys[st.Changelog] = s.KeyFormat
			}
		}
		tasks[s] = p.Pinned[s.ID]
		for _, l := range inbound {
			if l.Route == graph.Forward || l.Forwardable && next.forwards(l) {
				tasks[s] = cmp.Or(tasks[s], senders(l))
			}
		}
	}
	return next.With(Layout{}), nil
}

// chooseForwards returns the links to a new stage that need no shuffle. The stage then has
// as many tasks as they have senders, so that must be one number, and one that the user has not overruled.
func (p *Physical) chooseForwards(s *graph.Stage, senders func(Link) int) (chosen []Link) {
	inbound, strays := p.Inbound(s), p.strayStore(s) != ""
	if slices.ContainsFunc(inbound, func(l Link) bool { return l.Route != graph.Shuffle }) {
		return nil
	}
	for _, l := range inbound {
		fromInput := len(l.From.Inputs) > 0
		switch n := senders(l); {
		case !l.Forwardable, n != 0 && n != cmp.Or(p.options.Partitions, n), strays && (fromInput || l.From.KeyFormat != nil):
		case chosen == nil, fromInput && len(chosen[0].From.Inputs) > 0 && n == senders(chosen[0]):
			chosen = append(chosen, l)
		}
	}
	return chosen
}
