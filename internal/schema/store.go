package schema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-streams/millrace/internal/types"
)

// A Store is the layouts of a store, as a snapshot records them.
type Store struct {
	Name  string `json:"name"`
	Key   Layout `json:"key"`
	Entry Layout `json:"entry,omitzero"` // the key within each key's map
	Value Layout `json:"value"`

	// Dropped are the paths of fields that Value no longer has, and rows still may.
	Dropped []string `json:"dropped,omitempty"`
}

// WatermarkOf names the record of a custom watermark's state, as no store can be named.
func WatermarkOf(topic string) string { return "watermark of " + topic }

// otherWatermark reports whether now is the state of another kind of watermark
// than s was, which starts with none.
func (s Store) otherWatermark(now Store) bool {
	return strings.HasPrefix(s.Name, WatermarkOf("")) && s.Value.String() != now.Value.String()
}

// Find returns the store of a name.
func Find(stores []Store, name string) (Store, bool) {
	if i := slices.IndexFunc(stores, func(s Store) bool { return s.Name == name }); i >= 0 {
		return stores[i], true
	}
	return Store{}, false
}

// Of returns the Store that has keys of one type, and values of another in a codec.
func Of(name string, key, value reflect.Type, c types.Codec) Store {
	return Store{Name: name, Key: OfKey(key), Value: OfCodec(c, value)}
}

// Covers reports whether a store of a snapshot is the named one or an inner part of it.
func Covers(name, part string) bool { return strings.HasPrefix(part+"/", name+"/") }

// An Upgrade decodes values that were saved in an older layout.
type Upgrade struct {
	From   Layout
	Decode func(data []byte, v types.Ptr) error
}

// A Migration is an [Upgrade] of one store.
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
	sharers    map[string][]string           // by store, the others that have its codec
	droppable  map[reflect.Type][]string     // by struct, the fields that may go
	foreign    map[string]func([]byte) error // by store; see AddForeignCheck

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

// AddSharer records that a store has the codec of another, and is rewritten with it.
func (c *Catalog) AddSharer(name, of string) {
	if c.sharers == nil {
		c.sharers = map[string][]string{}
	}
	c.sharers[of] = append(c.sharers[of], name)
}

// SetEntry records the type of the keys within a store of maps.
func (c *Catalog) SetEntry(name string, entry reflect.Type) {
	for i := range c.stores {
		if c.stores[i].Name == name {
			c.stores[i].Entry = OfKey(entry)
		}
	}
}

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

// Misfits returns an error for each saved store that cannot be restored.
func (c *Catalog) Misfits(saved []Store) error {
	_, _, err := c.compare(saved)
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
	for _, now := range c.stores {
		old, ok := Find(saved, now.Name)
		if !ok || old.otherWatermark(now) {
			continue
		}
		migration, migrates := c.migration(old, now)
		refusal := old.keyRefusal(now)
		if refusal == nil && !migrates {
			refusal = c.checkValue(old, now.Value)
		}
		switch {
		case refusal != nil:
			errs = append(errs, fmt.Errorf("store %q does not fit its saved state: %s; %s", old.Name, refusal.Cause, refusal.Remedy()))
		case migrates:
			rewrites, migrating = append(rewrites, c.rewrites(now, migration.Switch)...), true
		case !old.Value.within(now.Value) || len(old.Dropped) > 0:
			// Otherwise a field's data would come back if the field ever did.
			rewrites = append(rewrites, c.rewrites(now, func(bool) {})...)
		}
	}
	return rewrites, migrating, errors.Join(errs...)
}

func (c *Catalog) rewrites(s Store, turn func(on bool)) []Rewrite {
	rewrites := []Rewrite{{s, turn}}
	for _, name := range c.sharers[s.Name] {
		rewrites = append(rewrites, Rewrite{Store{Name: name}, turn})
	}
	return rewrites
}

// migration returns the one that a saved store needs, if any. Values that would
// fit as they are still get one that was written for exactly their layout, as
// when a field is split in two.
func (c *Catalog) migration(old, now Store) (Migration, bool) {
	if old.Value.same(now.Value) {
		return Migration{}, false
	}
	readsWhole := func(l Layout) bool { return c.checkValue(old, l) == nil }
	for _, m := range c.migrations[now.Name] {
		if old.Value.same(m.From) && readsWhole(m.From) {
			return m, true
		}
	}
	for _, m := range c.migrations[now.Name] {
		if !readsWhole(now.Value) && readsWhole(m.From) {
			return m, true
		}
	}
	return Migration{}, false
}

type twoForms interface{ ForState() types.Codec }

// ForState returns the form of a codec that reads what an earlier version of its
// type wrote, where a field that has been added since is zero. On a topic, a
// missing field may be an error instead. Most codecs have only one form.
func ForState(codec types.Codec) types.Codec {
	if c, ok := codec.(twoForms); ok {
		return c.ForState()
	}
	return codec
}

// AddForeignCheck records a store's codec as it is before [ForState], if that
// changes it. Rows that another program wrote are no earlier version of the type,
// so a field that they lack must not pass for a new one.
func (c *Catalog) AddForeignCheck(store string, t *types.Type, codec types.Codec) {
	if _, ok := codec.(twoForms); !ok {
		return
	}
	if c.foreign == nil {
		c.foreign = map[string]func([]byte) error{}
	}
	c.foreign[store] = func(value []byte) error { return codec.Decode(value, t.New()) }
}

// ForeignCheck returns what checks another program's value for a store, or nil if
// the store's codec is check enough.
func (c *Catalog) ForeignCheck(store string) func(value []byte) error { return c.foreign[store] }
