package bench

import (
	"context"
	"io"
	"math/bits"
	"strconv"
	"sync/atomic"

	"github.com/millrace-streams/millrace/local"
)

type event struct{ Key, Amount int64 }

// generate returns the nth event. The first ones fill in each key; the keys of
// the rest are uniformly random.
func generate(n, keys int64) event {
	x := uint64(n) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	key, _ := bits.Mul64(x, uint64(keys))
	if n < keys {
		key = uint64(n)
	}
	return event{Key: int64(key), Amount: int64(x>>20&0xff) + 1}
}

const generatorPartitions = 2

// A generator is a source of events that goes on until it is stopped. Its
// partitions take the events in turn.
type generator struct {
	keys int64
	stop atomic.Bool
	next [generatorPartitions]atomic.Int64 // each partition's next event
}

func (g *generator) filled() bool {
	for p := range g.next {
		if g.next[p].Load() < g.keys {
			return false
		}
	}
	return true
}

func (g *generator) Partitions(context.Context) (names []string, _ error) {
	for p := range generatorPartitions {
		names = append(names, strconv.Itoa(p))
	}
	return names, nil
}

func (g *generator) Open(_ context.Context, partition, position string) (local.Reader[event], error) {
	p, err := strconv.Atoi(partition)
	if err != nil {
		return nil, err
	}
	start := int64(p)
	if position != "" {
		start, err = strconv.ParseInt(position, 10, 64)
	}
	g.next[p].Store(start)
	return generated{g, &g.next[p]}, err
}

type generated struct {
	*generator
	next *atomic.Int64
}

func (r generated) Read(_ context.Context, rows []local.Row[event]) (int, error) {
	if r.stop.Load() {
		return 0, io.EOF
	}
	n := r.next.Load()
	for i := range rows {
		rows[i].Value, rows[i].Offset = generate(n, r.keys), n
		n += generatorPartitions
	}
	r.next.Store(n)
	return len(rows), nil
}

func (r generated) Position() string { return strconv.FormatInt(r.next.Load(), 10) }

func (generated) Close() error { return nil }
