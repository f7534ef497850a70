package job

import (
	"bytes"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// A rewriter brings the rows of stores whose types have changed up to date on
// their way into a task.
type rewriter struct {
	state.Backend
	set    *state.Set
	stores []rewritten
}

type rewritten struct {
	id       uint32
	prefix   []byte
	switches []func(on bool)
}

// Rewriting returns a Backend that takes the saved rows of set's stores, and
// passes them on as the stores now encode them.
func Rewriting(to state.Backend, set *state.Set, rewrites []schema.Rewrite) state.Backend {
	return rewriter{to, set, toRewrite(set, rewrites)}
}

// toRewrite returns the stores that need rewriting.
func toRewrite(set *state.Set, rewrites []schema.Rewrite) (stores []rewritten) {
	for _, info := range set.Stores() {
		store := rewritten{id: info.ID, prefix: state.Prefix(info.ID)}
		for _, r := range rewrites {
			if r.Covers(info.Name) {
				store.switches = append(store.switches, r.Switch)
			}
		}
		if store.switches != nil {
			stores = append(stores, store)
		}
	}
	return stores
}

func (r rewriter) Set(key, value []byte) (err error) {
	for _, store := range r.stores {
		if !bytes.HasPrefix(key, store.prefix) {
			continue
		}
		store.turn(true)
		value, err = r.set.Recode(store.id, value)
		if store.turn(false); err != nil {
			return err
		}
	}
	return r.Backend.Set(key, value)
}

func (s rewritten) turn(on bool) {
	for _, turn := range s.switches {
		turn(on)
	}
}
