package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A ledger is this instance's copy of the application's progress topic, where
// each transaction records all of its tasks that is not a row of a store:
// positions, watermarks and clocks. So it is how a task goes on after a move, and
// how it hears of the tasks that send it no records.
//
// A record is either a JSON document, or lists of numbers under names. A name's
// last list stands, whichever record it is in.
type ledger struct {
	at      place
	id      string       // of its topic, once a session has seen it
	next    atomic.Int64 // the offset that it has read up to
	version atomic.Int64 // counts its changes

	mu        sync.RWMutex
	cells     map[string]*cell
	documents map[string][]byte
	parts     assembler
	changed   chan struct{} // closed and replaced at each change
}

// A cell is the numbers of one name. The ledger's lock guards it.
type cell struct{ numbers []int64 }

// The first two bytes of a record of the ledger are its format and its kind.
const (
	ledgerFormat = 2
	kindNumbers  = 'n'
	kindDocument = 'd'
)

func positionName(at place) string { return "at/" + at.String() }

func indexed(kind, name string, partition int) string {
	return kind + "/" + name + "/" + strconv.Itoa(partition)
}

func newLedger(topic string) *ledger {
	return &ledger{at: place{topic: topic}, cells: map[string]*cell{}, documents: map[string][]byte{}, changed: make(chan struct{})}
}

// follow keeps the ledger up to date until ctx ends, and calls wake at each change.
func (l *ledger) follow(ctx context.Context, cfg *Config, wake func()) error {
	client, err := cfg.newConsumer(kgo.FetchMaxWait(2 * time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	consume(client, l.at, kgo.NewOffset().AtStart())
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := cfg.explain("read topic "+l.at.topic, fetches.Err()); err != nil && (!isPassing(err) || displaced(err)) {
			return err
		}
		if err := l.apply(fetches); err != nil {
			return err
		}
		wake()
	}
}

func (l *ledger) apply(fetches kgo.Fetches) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := range fetches.RecordsAll() {
		if value, whole := l.parts.take(r); whole && !r.Attrs.IsControl() {
			if err := l.read(r.Key, value); err != nil {
				return fmt.Errorf("topic %s, offset %d: %w", r.Topic, r.Offset, err)
			}
			l.version.Add(1)
		}
		l.next.Store(r.Offset + 1)
	}
	close(l.changed)
	l.changed = make(chan struct{})
	return nil
}

var errForeign = errors.New("it is not a record of Millrace's; choose an Application whose progress topic nothing else writes to")

func (l *ledger) read(key, value []byte) error {
	switch {
	case len(value) < 2:
		return errForeign
	case value[1] != kindNumbers && value[1] != kindDocument && value[0] >= ' ':
		return errForeign
	case value[0] > ledgerFormat:
		return fmt.Errorf("it has progress format %d, and this release knows up to %d; upgrade Millrace", value[0], ledgerFormat)
	case value[1] == kindDocument:
		l.documents[string(key)] = bytes.Clone(value[2:])
		return nil
	}
	for rest := value[2:]; len(rest) > 0; {
		name, after, ok := bytes.Cut(rest, []byte{0})
		count, n := binary.Uvarint(after)
		if !ok || n <= 0 {
			return errForeign
		}
		c := l.cells[string(name)]
		if c == nil {
			c = new(cell)
			l.cells[string(name)] = c
		}
		for rest, c.numbers = after[n:], c.numbers[:0]; count > 0; count-- {
			number, n := binary.Varint(rest)
			if n <= 0 {
				return errForeign
			}
			rest, c.numbers = rest[n:], append(c.numbers, number)
		}
	}
	return nil
}

// An entry is a record of numbers being written.
type entry []byte

func (e entry) reset() entry { return append(e[:0], ledgerFormat, kindNumbers) }

func (e entry) add(name string, numbers ...int64) entry {
	e = binary.AppendUvarint(append(append(e, name...), 0), uint64(len(numbers)))
	for _, n := range numbers {
		e = binary.AppendVarint(e, n)
	}
	return e
}

// cell returns the place of a name, which may have no numbers yet.
func (l *ledger) cell(name string) *cell {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cells[name] == nil {
		l.cells[name] = new(cell)
	}
	return l.cells[name]
}

// get returns a copy of a name's numbers.
func (l *ledger) get(name string) []int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if c := l.cells[name]; c != nil {
		return append([]int64(nil), c.numbers...)
	}
	return nil
}

// position returns the offset at which the name of an input says to go on.
func (l *ledger) position(name string) int64 {
	if numbers := l.get(name); len(numbers) > 0 {
		return numbers[0]
	}
	return 0
}

// document returns the zero T if there is none under the key.
func document[T any](l *ledger, key string) (*T, error) {
	l.mu.RLock()
	data := l.documents[key]
	l.mu.RUnlock()
	v := new(T)
	if data == nil {
		return v, nil
	}
	if err := json.Unmarshal(data, v); err != nil {
		return v, fmt.Errorf("topic %s, key %q: %w: %w", l.at.topic, key, err, errForeign)
	}
	return v, nil
}

// writeDocument adds one to the open transaction.
func (s *session) writeDocument(key string, v any) {
	data, _ := json.Marshal(v) // The documents are plain data.
	s.producer.note(s.ledger.at, key, append([]byte{ledgerFormat, kindDocument}, data...))
}

// await returns once a test passes. It tries it at each change, and now and then.
func (l *ledger) await(ctx context.Context, test func() bool) error {
	for {
		l.mu.RLock()
		changed := l.changed
		l.mu.RUnlock()
		if test() {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-time.After(stallProbe):
		}
	}
}

// catchUp returns once the ledger has all that its topic has now, up to an edge.
func (l *ledger) catchUp(ctx context.Context, c *cluster, e edge) error {
	ends, err := c.mustList(ctx, e, l.at)
	if err != nil {
		return err
	}
	position, moved := int64(-1), time.Now()
	return l.await(ctx, func() bool {
		if next := l.next.Load(); next > position {
			position, moved = next, time.Now()
		} else if time.Since(moved) >= stallProbe {
			starts, _ := c.offsets(ctx, logStart, l.at) // It may have been emptied.
			position, moved = c.skipVoid(ctx, l.at, max(position, starts[l.at])), time.Now()
		}
		return position >= ends[l.at]
	})
}
