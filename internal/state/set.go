// Package state keeps a task's stores as decoded values, the working set, and
// writes them back to a [Backend] as rows of bytes.
//
// On a backend that cannot be read, the working set is the whole state. On a
// [Disk] it is a cache, which [Set.EnforceBudget] keeps within a budget. Nothing here
// is safe for concurrent use.
package state

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/millrace-streams/millrace/internal/types"
)

// Info describes a store to a snapshot.
type Info struct {
	Name string
	Kind string // rows fit only a store of the same kind
	ID   uint32 // the prefix of its rows

	// Key is the type of its keys if it is of the [KeyValueKind].
	Key reflect.Type
}

// store is what a Set needs from each kind of store.
type store interface {
	// load and unload replay a write and a delete. Keys come without the ID.
	load(key, value []byte)
	unload(key []byte)

	// owner is for [Set.Hasher]. It decodes a key, which comes without the ID.
	owner(key []byte) uint32

	// group is for [Set.Group], without the ID.
	group(key []byte) int

	// recode is for [Set.Recode].
	recode(value []byte) []byte

	// markPartial says that the Disk holds rows that the working set does not.
	markPartial()

	// forgetAll drops every row from memory. None has changed.
	forgetAll()

	// changed counts the rows that flush would write to the backend.
	changed() int
	flush()

	// renew marks unchanged rows as changed, from where its last call stopped,
	// until the quota is spent. It reports whether it has been through them all.
	renew(quota *int) bool

	// measure tidies the store between batches, and returns the rows and bytes in memory.
	measure() (rows int, bytes int64)

	// evict frees about a share of the store's memory, from the rows least likely
	// to be used. It writes back those of them that have changed.
	evict(share float64)
}

// A Set is the stores of one task.
type Set struct {
	// KeyFormat is nil unless the stores are partitioned as the producer of their input partitions its keys.
	KeyFormat *types.KeyFormat

	ids          func(name string) uint32
	stores       []store
	infos        []Info
	allUseCounts []*useCounts
	scalars      map[string]*int64

	backend Backend
	disk    Disk    // nil unless the backend can be read
	journal Journal // may be nil
	budget  int64
	charged int64 // see Charge

	admission admission
	spill     spill
	outdated  bool // the Disk has changed beneath the stores
	unweighed int  // about the bytes that have been restored since the stores were measured

	shared   *Budget // may be nil
	reported int64   // the bytes that shared knows of

	describing      bool // in Usage
	enforcingBudget bool // in EnforceBudget
	peeking         bool // in Peek

	fault error // that a Peek has met

	coldRows int // that have come into the working set since the last writeBehind

	writes     int // since the last Flush
	renewing   int // the store that renewal has reached
	midRenewal bool

	key, value []byte // scratch for writes
}

// NewSet returns an empty Set whose stores get their IDs from ids. Add the
// stores, then [Set.Attach] a backend.
func NewSet(ids func(name string) uint32) *Set {
	return &Set{ids: ids, scalars: map[string]*int64{}, admission: admission{quota: firstQuota}}
}

func (s *Set) add(name, kind string, st store) space {
	info := Info{Name: name, Kind: kind, ID: s.ids(name)}
	s.stores = append(s.stores, st)
	s.infos = append(s.infos, info)
	t := new(useCounts)
	s.allUseCounts = append(s.allUseCounts, t)
	sp := space{&storage{set: s, useCounts: t, name: name}, Prefix(info.ID)}
	if _, ok := st.(interface{ scansGroups() }); ok {
		sp.series = len(sp.prefix)
	}
	return sp
}

// Prefix returns the bytes that the rows of a store start with.
func Prefix(id uint32) []byte { return binary.AppendUvarint(nil, uint64(id)) }

func (s *Set) byID(id uint32) store {
	return s.stores[slices.IndexFunc(s.infos, func(info Info) bool { return info.ID == id })]
}

// Stores describes the stores in the order that they were added.
func (s *Set) Stores() []Info { return s.infos }

// Scalar returns a number that is saved with the stores, such as a watermark.
func (s *Set) Scalar(name string, initial int64) *int64 {
	s.scalars[name] = &initial
	return &initial
}

// Scalars returns every scalar by name, to be saved or restored in place.
func (s *Set) Scalars() map[string]*int64 { return s.scalars }

// Attach gives the stores their backend. If it is a [Disk], budget bounds the
// bytes of the working set, and restored says that it already has rows.
func (s *Set) Attach(b Backend, budget int64, restored bool) (err error) {
	defer Recover(&err)
	s.backend, s.budget = b, budget
	s.ResetUsage()
	if s.disk, _ = b.(Disk); s.disk != nil && restored {
		for _, st := range s.stores {
			st.markPartial()
		}
	}
	return nil
}

func (s *Set) size() (rows int, bytes int64) {
	for _, st := range s.stores {
		r, b := st.measure()
		rows, bytes = rows+r, bytes+b
	}
	return rows, bytes + s.charged
}

// Rows returns the number of rows in the working set.
func (s *Set) Rows() int {
	rows, _ := s.size()
	return rows
}

// Flush writes every changed row to the backend.
//
// A backend that cannot be read is a log, which would grow for ever. So each
// Flush that has something to write also writes a share of the unchanged rows.
// It returns true when that has covered every row since it last returned true,
// which makes the log up to then redundant.
func (s *Set) Flush() (renewed bool) {
	s.flushRenewing(func() {
		if changed := s.writes + s.changed(); changed > 0 && s.disk == nil && !s.Spilling() {
			renewed = s.renew(max(changed, s.Rows()/renewalRounds, minRenewal))
		}
	})
	return renewed
}

// FlushAll writes every row, for a log that starts anew. No spill may be under way.
func (s *Set) FlushAll() {
	s.flushRenewing(func() {
		if s.midRenewal {
			s.renew(math.MaxInt)
		}
		s.renew(math.MaxInt)
	})
}

// flushRenewing writes the changed rows and those that renew marks, which the Journal
// does not see. Without one, rows that changed anyway are renewed for free.
func (s *Set) flushRenewing(renew func()) {
	s.raise()
	if journal := s.journal; journal != nil {
		s.Commit()
		s.journal = nil
		defer s.SetJournal(journal)
	}
	renew()
	s.Commit()
	s.writes = 0
}

const (
	renewalRounds = 64   // the most flushes that one renewal may take
	minRenewal    = 1024 // small state is always written whole
)

func (s *Set) renew(quota int) bool {
	for s.midRenewal = true; s.renewing < len(s.stores); s.renewing++ {
		if !s.stores[s.renewing].renew(&quota) {
			return false
		}
	}
	s.renewing, s.midRenewal = 0, false
	return true
}

func (s *Set) changed() (rows int) {
	for _, st := range s.stores {
		rows += st.changed()
	}
	return rows
}

// Loader returns the Backend through which a log is replayed into the stores.
// It writes nothing to the Set's own backend, which must not be a [Disk].
func (s *Set) Loader() Backend { return loader{s} }

type loader struct{ set *Set }

func (l loader) Set(key, value []byte) error {
	return l.route(key, func(st store, rest []byte) { st.load(rest, value) })
}

func (l loader) Delete(key []byte) error { return l.route(key, store.unload) }

// DeletePrefix is only ever written for a segment, which unload recognises.
func (l loader) DeletePrefix(prefix []byte) error { return l.Delete(prefix) }

// route ignores the rows of stores that the Set does not have: a log can still
// hold those of a store that has moved to another task.
func (l loader) route(key []byte, apply func(store, []byte)) (err error) {
	defer Recover(&err)
	id, n := binary.Uvarint(key)
	if n <= 0 {
		return fmt.Errorf("saved state has a row with the malformed key %x", key)
	}
	for i, info := range l.set.infos {
		if uint64(info.ID) == id {
			apply(l.set.stores[i], key[n:])
		}
	}
	return nil
}
