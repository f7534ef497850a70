package queue

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A RecordPool lets a client use its records again once they are in a [Queue]. They
// are most of what a consumer of small records allocates.
type RecordPool struct {
	mu      sync.Mutex
	idle    [][]kgo.Record
	records int // the capacity of those
}

// idleRecords is how many a pool keeps, unless they are one batch's. Unlike a sync.Pool it
// holds little more than a fetch, since the collector leaves room for as much again.
const idleRecords = 8192

// GetRecords implements [kgo.PoolRecords].
func (p *RecordPool) GetRecords(n int) []kgo.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) > 0 {
		// If none is long enough, one makes way for its replacement.
		i := max(slices.IndexFunc(p.idle, func(records []kgo.Record) bool { return cap(records) >= n }), 0)
		records := p.idle[i]
		if p.idle, p.records = slices.Delete(p.idle, i, i+1), p.records-cap(records); cap(records) >= n {
			return records
		}
	}
	return make([]kgo.Record, n)
}

// PutRecords implements [kgo.PoolRecords].
func (p *RecordPool) PutRecords(records []kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, p.records = append(p.idle, records), p.records+cap(records)
	for len(p.idle) > 1 && p.records > idleRecords {
		i := 0 // the shorter of the two oldest, so that the longest stays
		if cap(p.idle[1]) < cap(p.idle[0]) {
			i = 1
		}
		p.records -= cap(p.idle[i])
		p.idle = slices.Delete(p.idle, i, i+1)
	}
}
