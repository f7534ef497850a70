package schema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Store is the layouts of a store, as a snapshot records them.
type Store struct {
	Name  string `json:"name"`
	Key   Layout `json:"key"`
	Value Layout `json:"value"`
}

// Of returns the Store that has keys K and values in a codec.
func Of[K comparable](name string, codec any) Store {
	return Store{Name: name, Key: OfKey(reflect.TypeFor[K]()), Value: OfCodec(codec)}
}

// Covers reports whether the named store of a snapshot is s or an inner part of it.
func (s Store) Covers(name string) bool { return strings.HasPrefix(name+"/", s.Name+"/") }

// Misfit says why the rows of a saved store cannot be read as now, or returns "".
func (s Store) Misfit(now Store) string {
	if why := s.Key.Misfit(now.Key); why != "" {
		return why
	}
	return s.Value.Misfit(now.Value)
}

// An Upgrade decodes values that were saved in an older layout.
type Upgrade[V any] struct {
	From   Layout
	Decode func([]byte) (V, error)
}

// A Migration is an [Upgrade] of one store, without its type.
type Migration struct {
	From Layout

	// Switch makes the store's codec decode with the Upgrade, or stop doing so.
	// Operators wrap that codec in their own, each in its way, and this is how
	// their rows are all rewritten without their knowing.
	Switch func(on bool)
}

// A Catalog is the stores of a topology.
type Catalog struct {
	stores     []Store
	migrations map[string][]Migration
	copies     [][2]string

	mu   sync.Mutex
	jobs int // that are using the stores' codecs
}

// Add records a store.
func (c *Catalog) Add(s Store, migrations []Migration) {
	if c.migrations == nil {
		c.migrations = map[string][]Migration{}
	}
	c.stores, c.migrations[s.Name] = append(c.stores, s), migrations
}

// AddCopy records that a store is filled by the changes of the table in another.
func (c *Catalog) AddCopy(name, of string) { c.copies = append(c.copies, [2]string{name, of}) }

// Stores returns what has been added.
func (c *Catalog) Stores() []Store { return c.stores }

// A Rewrite is a store whose values must be decoded and encoded again as they
// are restored, with Switch on meanwhile.
type Rewrite struct {
	Store
	Switch func(on bool)
}

// Restore checks saved stores against the catalog, and calls restore with those
// that need rewriting. Unless it fails, call Release when the job is over.
func (c *Catalog) Restore(saved []Store, restore func([]Rewrite) error) error {
	rewrites, migrating, err := c.compare(saved)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if migrating && c.jobs > 0 {
		return errors.New("state cannot be migrated while another job runs the same Topology; build the topology once for each")
	}
	if err := restore(rewrites); err != nil {
		return err
	}
	c.jobs++
	return nil
}

// Fits checks saved stores against the catalog, for a runtime that cannot
// rewrite their rows.
func (c *Catalog) Fits(saved []Store) error {
	_, migrating, err := c.compare(saved)
	if err == nil && migrating {
		return errors.New("a store needs its migration, which rewrites every row; stop the application with a savepoint, and start a new one from that")
	}
	return err
}

// Release follows a [Catalog.Restore].
func (c *Catalog) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs--
}

func (c *Catalog) compare(saved []Store) (rewrites []Rewrite, migrating bool, _ error) {
	var errs []error
	for _, pair := range c.copies {
		has := func(name string) bool {
			return slices.ContainsFunc(saved, func(s Store) bool { return s.Name == name })
		}
		if name, of := pair[0], pair[1]; has(of) && !has(name) {
			errs = append(errs, fmt.Errorf("a join now needs %q, a copy of the table in %q, and would miss that table's saved rows; fill the copy with package savepoint (Draft.Copy), or start with new state", name, of))
		}
	}
	for _, old := range saved {
		for _, now := range c.stores {
			if now.Name != old.Name {
				continue
			}
			switch migration, ok := c.migration(old, now); {
			case old.Key.Misfit(now.Key) != "":
				errs = append(errs, fmt.Errorf("store %q does not fit its saved state: %s; change the key back, or write its rows under the new keys with package savepoint", old.Name, old.Misfit(now)))
			case ok:
				rewrites, migrating = append(rewrites, Rewrite{now, migration.Switch}), true
			case old.Misfit(now) != "":
				errs = append(errs, fmt.Errorf("store %q does not fit its saved state: %s; change it back, or give the store a Codec from codec.Migrate", old.Name, old.Misfit(now)))
			case old.Value.Loses(now.Value):
				// Otherwise its data would come back if the field ever did.
				rewrites = append(rewrites, Rewrite{now, func(bool) {}})
			}
		}
	}
	return rewrites, migrating, errors.Join(errs...)
}

// migration returns the one that a saved store needs, if any. Values that would
// fit as they are still get one that was written for exactly their layout, as
// when a field is split in two.
func (c *Catalog) migration(old, now Store) (Migration, bool) {
	same := func(a, b Layout) bool { return a.Misfit(b) == "" && b.Misfit(a) == "" && !a.Loses(b) && !b.Loses(a) }
	if same(old.Value, now.Value) {
		return Migration{}, false
	}
	for _, m := range c.migrations[now.Name] {
		if same(old.Value, m.From) {
			return m, true
		}
	}
	for _, m := range c.migrations[now.Name] {
		if old.Value.Misfit(now.Value) != "" && old.Value.Misfit(m.From) == "" {
			return m, true
		}
	}
	return Migration{}, false
}
