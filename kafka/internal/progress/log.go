// Package progress holds the contents of an application's progress topic: records go
// in, and positions, watermarks and documents come out. It has no I/O and no clock.
package progress

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/changelog"
)

// A Log is this instance's copy of the application's progress topic, where
// each transaction records all of its tasks that is not a row of a store:
// positions, watermarks and clocks. So it is how a task goes on after a move, and
// how it hears of the tasks that send it no records.
//
// A record is either a JSON document, or lists of numbers under names. A name's
// last list stands, whichever record it is in.
type Log struct {
	Partition admin.TopicPartition
	next      atomic.Int64
	version   atomic.Int64

	mu        sync.RWMutex
	cells     map[string]*Cell
	documents map[string][]byte
	parts     changelog.Assembler
	changed   chan struct{} // closed and replaced at each change
}

// A Cell is the numbers of one name. The log's lock guards it.
type Cell struct{ Numbers []int64 }

// Position returns the offset at which the cell of an input says to go on.
func (c *Cell) Position() int64 {
	if len(c.Numbers) == 0 {
		return 0
	}
	return c.Numbers[0]
}

// The first two bytes of a record of the progress log are its format and its kind.
const (
	format       = 3
	kindNumbers  = 'n'
	kindDocument = 'd'
)

// Topic returns the name of an application's progress topic.
func Topic(application string) string { return application + "-progress" }

// PositionName returns the name of the position in a partition.
func PositionName(tp admin.TopicPartition) string { return "at/" + tp.String() }

// CompleteName returns the name of the time up to which a table has had all of an input.
func CompleteName(inputName string) string { return "complete/" + inputName }

// LargeRowsName returns the name of the rows of a changelog that are in parts.
func LargeRowsName(tp admin.TopicPartition) string { return "large/" + tp.String() }

// These start the keys of the documents of bound sources and sinks, which alone may be deleted.
const (
	SourcePrefix = "source/"
	SinksPrefix  = "sinks/"
)

// ReceiptsName returns the name that says whether a task's sinks may have rows yet to show.
func ReceiptsName(task string) string { return "receipts/" + task }

// Name returns the name of something that each partition has.
func Name(kind, name string, partition int) string {
	return kind + "/" + name + "/" + strconv.Itoa(partition)
}

// NewLog returns an empty copy of a topic.
func NewLog(topic string) *Log {
	return &Log{Partition: admin.TopicPartition{Topic: topic}, cells: map[string]*Cell{}, documents: map[string][]byte{}, changed: make(chan struct{})}
}

// Next returns the offset that the log has been read up to.
func (l *Log) Next() int64 { return l.next.Load() }

// Version counts the log's changes.
func (l *Log) Version() int64 { return l.version.Load() }

// View calls read, which may look at the numbers of cells, while no record is applied.
func (l *Log) View(read func()) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	read()
}

// Apply takes the topic's next records.
func (l *Log) Apply(records iter.Seq[*kgo.Record]) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := range records {
		if value, whole := l.parts.Take(r); whole && !r.Attrs.IsControl() {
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

func (l *Log) read(key, value []byte) error {
	switch {
	case value == nil && (bytes.HasPrefix(key, []byte(SourcePrefix)) || bytes.HasPrefix(key, []byte(SinksPrefix))):
		delete(l.documents, string(key))
		return nil
	case len(value) < 2:
		return errForeign
	case value[1] != kindNumbers && value[1] != kindDocument && value[0] >= ' ':
		return errForeign
	case value[0] > format:
		return fmt.Errorf("it has progress format %d, and this release knows up to %d; upgrade Millrace", value[0], format)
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
			c = new(Cell)
			l.cells[string(name)] = c
		}
		for rest, c.Numbers = after[n:], c.Numbers[:0]; count > 0; count-- {
			number, n := binary.Varint(rest)
			if n <= 0 {
				return errForeign
			}
			rest, c.Numbers = rest[n:], append(c.Numbers, number)
		}
	}
	return nil
}

// An Entry is a record of numbers being written.
type Entry []byte

// Reset empties the entry, and must come before the first Add.
func (e Entry) Reset() Entry { return append(e[:0], format, kindNumbers) }

// Add appends a name and its numbers.
func (e Entry) Add(name string, numbers ...int64) Entry {
	e = binary.AppendUvarint(append(append(e, name...), 0), uint64(len(numbers)))
	for _, n := range numbers {
		e = binary.AppendVarint(e, n)
	}
	return e
}

// Cell returns the cell of a name, which may have no numbers yet.
func (l *Log) Cell(name string) *Cell {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cells[name] == nil {
		l.cells[name] = new(Cell)
	}
	return l.cells[name]
}

// Get returns a copy of a name's numbers.
func (l *Log) Get(name string) []int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if c := l.cells[name]; c != nil {
		return append([]int64(nil), c.Numbers...)
	}
	return nil
}

// Position returns the offset at which the name of an input says to go on.
func (l *Log) Position(name string) int64 {
	return (&Cell{l.Get(name)}).Position()
}

// Document returns the zero T if there is none under the key.
func Document[T any](l *Log, key string) (*T, error) {
	l.mu.RLock()
	data := l.documents[key]
	l.mu.RUnlock()
	v := new(T)
	if data == nil {
		return v, nil
	}
	if err := json.Unmarshal(data, v); err != nil {
		return v, fmt.Errorf("topic %s, key %q: %w: %w", l.Partition.Topic, key, err, errForeign)
	}
	return v, nil
}

// Keys returns those of the documents that start with a prefix, in order.
func (l *Log) Keys(prefix string) (keys []string) {
	l.View(func() {
		for key := range l.documents {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
	})
	slices.Sort(keys)
	return keys
}

// EncodeDocument returns the value of a record that holds a document.
func EncodeDocument(v any) []byte {
	data, _ := json.Marshal(v) // The documents are plain data.
	return append([]byte{format, kindDocument}, data...)
}

// Changed returns a channel that is closed when the log next takes records.
func (l *Log) Changed() <-chan struct{} {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.changed
}

// Assume sets a name whose record has been written, but may be behind an open transaction.
func (l *Log) Assume(name string, numbers ...int64) {
	c := l.Cell(name)
	l.mu.Lock()
	defer l.mu.Unlock()
	c.Numbers = numbers
}

// Fields are the names that a task has in the log, and how it gives their numbers.
type Fields struct{ list []field }

type field struct {
	name string
	save func(dst []int64) []int64
}

// Track adds a name. save appends its numbers at each commit.
func (f *Fields) Track(name string, save func(dst []int64) []int64) {
	f.list = append(f.list, field{name, save})
}

// Entry returns the present numbers of all the names, in the space of an earlier entry.
func (f *Fields) Entry(e Entry) Entry {
	e = e.Reset()
	var numbers []int64
	for _, field := range f.list {
		numbers = field.save(numbers[:0])
		e = e.Add(field.name, numbers...)
	}
	return e
}
