package graph

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/schema"
)

// Renames map the names under which stores were saved to those that they have now.
type Renames map[string]string

// Apply returns the new name of a store, or of an inner part or a scalar of one.
func (r Renames) Apply(name string) string {
	owner, _, _ := strings.Cut(name, "/")
	if to, ok := r[owner]; ok {
		return to + name[len(owner):]
	}
	return name
}

// renamed returns a copy of s in which the stores have their new names.
func (s Saved) renamed(r Renames) Saved {
	if len(r) == 0 {
		return s
	}
	renamed := s
	renamed.Stores, renamed.Stages, renamed.Lineage = nil, map[string]int{}, schema.Rename(s.Lineage, r.Apply)
	for _, name := range s.Stores {
		renamed.Stores = append(renamed.Stores, r.Apply(name))
	}
	for name, stage := range s.Stages {
		renamed.Stages[r.Apply(name)] = stage
	}
	return renamed
}

// Renames finds the saved stores of the operators that name theirs after their
// inputs. Such a name follows the first input of a Merge, or a Materialize on the
// way, while the operator is known by what it is made from.
func (p *Plan) Renames(saved []schema.Lineage) Renames {
	renames := Renames{}
	now := derived(p.Lineage())
	// One such store can be the input of another, so each match may allow more.
	for matched := true; matched; {
		matched = false
		before := derived(schema.Rename(saved, renames.Apply))
		for _, old := range slices.Sorted(maps.Keys(derived(saved))) {
			if _, done := renames[old]; done || p.has(schema.Dataset{Store: old}) {
				continue
			}
			var heirs []string
			for name, l := range now {
				if _, taken := before[name]; !taken && l.Derived == before[old].Derived && len(without(before[old].Inputs, l.Inputs)) == 0 {
					heirs = append(heirs, name)
				}
			}
			if len(heirs) == 1 {
				renames[old], matched = heirs[0], true
				break
			}
		}
	}
	return renames
}

// derived returns, by name, the stores that are not inner parts and that the user has not named.
func derived(lineage []schema.Lineage) map[string]schema.Lineage {
	stores := map[string]schema.Lineage{}
	for _, l := range lineage {
		if l.Derived != "" && !strings.Contains(l.Store, "/") {
			stores[l.Store] = l
		}
	}
	return stores
}
