package bindingtest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-streams/millrace/connector"
)

// Shards are a live source whose partitions come and go. A row with no Key only moves the position.
type Shards struct {
	server
	Flaw   string
	Every  time.Duration // as DiscoverEvery
	Latest bool          // a new job starts at the ends

	shards map[string]*shard
	listed []string
	sealed bool
}

type shard struct {
	rows         []Row
	ended        bool
	acknowledged int
	readers      int
}

func (s *Shards) shard(name string) *shard {
	if s.shards == nil {
		s.shards = map[string]*shard{}
	}
	if s.shards[name] == nil {
		s.shards[name] = new(shard)
	}
	return s.shards[name]
}

// Add appends rows to a shard, which it makes if need be.
func (s *Shards) Add(name string, rows ...Row) {
	s.change(func() { s.shard(name).rows = append(s.shard(name).rows, rows...) })
}

// End ends a shard. If it has a successor, that begins with some rows at the same moment.
func (s *Shards) End(name, successor string, rows ...Row) {
	s.change(func() {
		if s.shard(name).ended = true; successor != "" {
			s.shard(successor).rows = rows
		}
	})
}

// Delete removes a shard.
func (s *Shards) Delete(name string) { s.change(func() { delete(s.shards, name) }) }

// Seal says that no more shards can appear.
func (s *Shards) Seal() { s.change(func() { s.sealed = true }) }

// Acknowledged returns how many of a shard's rows have been, while it had a Reader.
func (s *Shards) Acknowledged(name string) (n int) {
	s.change(func() { n = s.shards[name].acknowledged })
	return n
}

// DiscoverEvery implements [connector.Discoverer].
func (s *Shards) DiscoverEvery() (every time.Duration) {
	s.change(func() {
		if !s.sealed {
			every = s.Every
		}
	})
	return every
}

// Partitions implements [connector.Source].
func (s *Shards) Partitions(ctx context.Context) (names []string, _ error) {
	err := s.reach(ctx, "the stream")
	s.change(func() {
		names = slices.Sorted(maps.Keys(s.shards))
		switch {
		case s.listed == nil:
			s.listed = names
		case s.Flaw == "lists once":
			names = s.listed
		case s.Flaw == "lists only the new" && len(names) > len(s.listed):
			names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(s.listed, name) })
		}
	})
	return names, err
}

// StartPositions implements [connector.Starter].
func (s *Shards) StartPositions(context.Context) (map[string]string, error) {
	positions := map[string]string{}
	s.change(func() {
		for name, shard := range s.shards {
			if s.Flaw == "misnames its start" {
				name += "?"
			}
			if s.Latest {
				positions[name] = strconv.Itoa(len(shard.rows))
			}
			if s.Flaw == "starts nowhere" {
				positions[name] = "latest"
			}
		}
	})
	return positions, nil
}

// Acknowledge implements [connector.Acknowledger].
func (s *Shards) Acknowledge(_ context.Context, positions map[string]string) error {
	s.change(func() {
		for name, position := range positions {
			if shard := s.shards[name]; shard != nil && shard.readers > 0 {
				shard.acknowledged, _ = strconv.Atoi(position)
			}
		}
	})
	return nil
}

// Open implements [connector.Source].
func (s *Shards) Open(_ context.Context, name, position string) (_ connector.Reader[Row], err error) {
	r := &shardReader{Shards: s}
	if position != "" {
		if r.next, err = strconv.Atoi(position); err != nil {
			return nil, err
		}
	}
	s.change(func() {
		switch r.shard = s.shards[name]; {
		case r.shard == nil:
			err = fmt.Errorf("%w: there is no shard %s", connector.ErrInputChanged, name)
		case r.next < r.shard.acknowledged && s.Flaw == "skips what is released":
			r.next = r.shard.acknowledged
		case r.next < r.shard.acknowledged:
			err = fmt.Errorf("%w: shard %s has been released up to row %d", connector.ErrInputChanged, name, r.shard.acknowledged)
		case s.Flaw == "starts new ones at their ends" && !slices.Contains(s.listed, name):
			r.next = len(r.shard.rows)
		}
		if err == nil {
			r.shard.readers++
		}
	})
	return r, err
}

type shardReader struct {
	*Shards
	shard *shard
	next  int
	quiet bool
}

func (r *shardReader) Read(ctx context.Context, rows []connector.Row[Row]) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for err == nil && r.quiet && r.next == len(r.shard.rows) && !r.shard.ended {
		err = r.wait(ctx)
	}
	for ; n < len(rows) && r.next < len(r.shard.rows); r.next++ {
		if row := r.shard.rows[r.next]; row.Key != "" {
			rows[n], n = connector.Row[Row]{Value: row, Offset: int64(r.next)}, n+1
		}
	}
	if r.quiet = n == 0; r.shard.ended && r.next == len(r.shard.rows) {
		err = io.EOF
	}
	return n, err
}

func (r *shardReader) Lag() (int64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch r.Flaw {
	case "never lags":
		return 0, true
	case "always lags":
		return int64(len(r.shard.rows)), true
	case "lags below zero":
		return int64(len(r.shard.rows) - r.next - 1), true
	}
	return int64(len(r.shard.rows) - r.next), true
}

func (r *shardReader) Position() string { return strconv.Itoa(r.next) }

func (r *shardReader) Close() error {
	r.change(func() { r.shard.readers-- })
	return nil
}
