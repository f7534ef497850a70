package process

import (
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A loader is a store that calls may read by their own keys.
type loader struct {
	task.Loader
	p     *Processor
	reads int // of such keys, since the processor's last load

	// touch, if not nil, is for batches that will at most write their keys.
	touch func(types.Column, types.Selection)
}

// A keyedStore is one that only ever has the keys of the calls.
type keyedStore interface {
	task.Loader
	Touch(types.Column, types.Selection)
}

func (p *Processor) addKeyed(store keyedStore) *loader {
	l := p.addLoader(store, p.Key)
	l.touch = store.Touch
	return l
}

// addLoader returns nil if the store's keys cannot be those of the calls.
func (p *Processor) addLoader(store task.Loader, key *types.Key) *loader {
	if key.Go != p.Key.Go {
		return nil
	}
	l := &loader{Loader: store, p: p}
	p.loaders = append(p.loaders, l)
	return l
}

// read notes a read of any key.
func (l *loader) read(k types.Ptr) {
	if l != nil && l.p.Scope == OneKey && l.p.Key.Equal(k, l.p.key) {
		l.reads++
	}
}

// A demand is how often the latest calls for one input, or for timers, have read each
// store. Nothing else says what a user's function will read, and loading a store that
// it only writes, such as a list that it appends to, would cost a read for each key.
type demand struct {
	calls int
	reads []int // by loader
}

// load has the stores that most calls read fetch the keys of the next calls.
func (p *Processor) load(d *demand, keys types.Column, rows types.Selection) {
	if d.reads == nil {
		d.reads = make([]int, len(p.loaders))
	}
	for i, l := range p.loaders {
		if p.loadedFor != nil {
			p.loadedFor.reads[i] += l.reads
		}
		if l.reads = 0; 3*d.reads[i] > d.calls {
			l.Load(keys, rows)
		} else if l.touch != nil {
			l.touch(keys, rows)
		}
	}
	if p.loadedFor = d; d.calls >= task.BatchSize {
		d.calls /= 2
		for i := range d.reads {
			d.reads[i] /= 2
		}
	}
	d.calls += len(rows)
}
