package job

import (
	"bytes"
	"errors"
	"slices"

	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
)

// Rows is a [state.Backend] that takes the rows of a savepoint.
type Rows func(key, value []byte) error

// Set implements [state.Backend].
func (f Rows) Set(key, value []byte) error { return f(key, value) }

// Delete implements [state.Backend].
func (Rows) Delete([]byte) error { return errors.New("a savepoint cannot hold a deletion") }

// DeletePrefix implements [state.Backend].
func (f Rows) DeletePrefix(prefix []byte) error { return f.Delete(prefix) }

// A filter passes the rows of some stores on to a backend.
type filter struct {
	prefixes [][]byte
	to       state.Backend
}

func (f filter) Set(key, value []byte) error {
	return f.pass(key, func(b state.Backend, key []byte) error { return b.Set(key, value) })
}

func (f filter) Delete(key []byte) error { return f.pass(key, state.Backend.Delete) }

func (f filter) DeletePrefix(prefix []byte) error { return f.pass(prefix, state.Backend.DeletePrefix) }

func (f filter) pass(key []byte, write func(state.Backend, []byte) error) error {
	if !slices.ContainsFunc(f.prefixes, func(prefix []byte) bool { return bytes.HasPrefix(key, prefix) }) {
		return nil
	}
	return write(f.to, key)
}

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
			if schema.Covers(r.Name, info.Name) {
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
