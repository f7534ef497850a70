package local_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// A shelf holds the objects of buckets, by URL without its query and then name.
type shelf struct {
	mu       sync.Mutex
	objects  map[string][]byte
	careless bool // it takes no notice of conditions
}

func (s *shelf) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *shelf) named(prefix string) (keys []string) {
	s.with(func() { keys = slices.Sorted(maps.Keys(s.objects)) })
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// opener returns an OpenBucket that calls h before and after each change, and
// before each read.
func (s *shelf) opener(h hook) func(context.Context, string) (millrace.Bucket, error) {
	return func(_ context.Context, url string) (millrace.Bucket, error) {
		place, _, _ := strings.Cut(url, "?")
		return bucket{s, place + "/", h}, nil
	}
}

type bucket struct {
	*shelf
	prefix string
	hook   hook
}

func (b bucket) change(ctx context.Context, call string, f func() error) (err error) {
	if err := b.hook.at(ctx, call); err != nil {
		return err
	}
	if b.with(func() { err = f() }); err != nil {
		return err
	}
	return b.hook.at(ctx, "after "+call)
}

func (b bucket) Put(ctx context.Context, name string, r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return b.change(ctx, "Put", func() error { b.objects[b.prefix+name] = data; return nil })
}

func (b bucket) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return b.change(ctx, "PutIfAbsent", func() error {
		if _, taken := b.objects[b.prefix+name]; taken && !b.careless {
			return fs.ErrExist
		}
		b.objects[b.prefix+name] = bytes.Clone(data)
		return nil
	})
}

func (b bucket) Delete(ctx context.Context, name string) error {
	if err := b.hook.at(ctx, "Delete"); err != nil {
		return err
	}
	b.with(func() { delete(b.objects, b.prefix+name) })
	return nil
}

func (b bucket) List(ctx context.Context) (names []string, _ error) {
	for _, key := range b.named(b.prefix) {
		names = append(names, strings.TrimPrefix(key, b.prefix))
	}
	return names, b.hook.at(ctx, "List")
}

func (b bucket) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	kind, _, _ := strings.Cut(name, "-")
	if err := b.hook.at(ctx, "Get "+kind); err != nil {
		return nil, err
	}
	var data []byte
	var found bool
	if b.with(func() { data, found = b.objects[b.prefix+name] }); !found {
		return nil, fs.ErrNotExist
	}
	midway := readerFunc(func() error { return b.hook.at(ctx, "midway through "+kind) })
	return io.NopCloser(io.MultiReader(bytes.NewReader(data[:len(data)/2]), midway, bytes.NewReader(data[len(data)/2:]))), nil
}

func (bucket) Close() error { return nil }

// A readerFunc is empty, unless it fails.
type readerFunc func() error

func (f readerFunc) Read([]byte) (int, error) {
	if err := f(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// An outlet is a sink that keeps the staged rows of each job id apart.
type outlet struct {
	jobs *sync.Map // of *sink[string]
	hook hook
}

func (o outlet) of(job string) *sink[string] {
	s, _ := o.jobs.LoadOrStore(job, newSink[string]())
	return s.(*sink[string])
}

func (o outlet) Open(ctx context.Context, job string, task int) (local.Writer[string], error) {
	w, err := o.of(job).Open(ctx, job, task)
	return outletWriter{w, job}, err
}

func (o outlet) Commit(ctx context.Context, receipts []string) error {
	if err := o.hook.at(ctx, "Commit"); err != nil {
		return err
	}
	for _, receipt := range receipts {
		job, rest, _ := strings.Cut(receipt, " ")
		if err := o.of(job).Commit(ctx, []string{rest}); err != nil {
			return err
		}
	}
	return nil
}

func (o outlet) Discard(ctx context.Context, job string) error {
	if err := o.hook.at(ctx, "Discard"); err != nil {
		return err
	}
	return o.of(job).Discard(ctx, job)
}

type outletWriter struct {
	local.Writer[string]
	job string
}

func (w outletWriter) Prepare(ctx context.Context, checkpoint int64) (string, error) {
	receipt, err := w.Writer.Prepare(ctx, checkpoint)
	if receipt != "" {
		receipt = w.job + " " + receipt
	}
	return receipt, err
}

// A roamer is a job that counts 120 events over six seconds, keeps its
// checkpoints in a bucket, and runs on any machine.
type roamer struct {
	t      *testing.T
	shelf  *shelf
	jobs   sync.Map
	cfg    local.Config // without a StateDir, each run gets a new one
	silent bool         // it writes only the final counts
}

const (
	jobURL       = "test://bucket/job"
	savepointURL = "test://bucket/savepoint"
)

func newRoamer(t *testing.T, backend millrace.Backend) *roamer {
	return &roamer{t: t, shelf: &shelf{objects: map[string][]byte{}}, cfg: local.Config{
		Checkpoints: jobURL, Backend: backend, Partitions: 1, NoCache: true, CheckpointEvery: 1250 * time.Millisecond, Logger: quiet,
	}}
}

// app returns an App whose bucket and sink call h.
func (j *roamer) app(h hook) *local.App {
	j.t.Helper()
	topology := millrace.NewTopology()
	counts := millrace.Count(millrace.Read(topology, in), millrace.Store[int64, int64]{Name: "counts"}).Updates()
	counts = counts.Filter(func(_, n int64) bool { return !j.silent || n == 24 })
	millrace.Map(counts, func(k, n int64) string { return fmt.Sprint(k, "=", n) }).Write(out)
	from := sourceOf(1, events(120, 5)...)
	from.batch, from.pace = 20, time.Second
	cfg := j.cfg
	if cfg.OpenBucket = j.shelf.opener(h); cfg.StateDir == "" {
		cfg.StateDir = j.t.TempDir()
	}
	app, err := local.New(topology, cfg, local.From(in, from), local.To(out, outlet{&j.jobs, h}))
	if err != nil {
		j.t.Fatal(err)
	}
	return app
}

// advance runs the job for two Reads and stops it, after two checkpoints in all.
func (j *roamer) advance(h hook) error {
	ctx, cancel := context.WithTimeout(j.t.Context(), 2250*time.Millisecond)
	defer cancel()
	return j.app(h).Run(ctx)
}

func (j *roamer) must(err error) {
	j.t.Helper()
	if err != nil {
		j.t.Fatal(err)
	}
}

// finish runs the job to its end, and wants each row once.
func (j *roamer) finish(h hook) {
	j.t.Helper()
	j.must(j.app(h).Run(j.t.Context()))
	want := tallied(120, 0)
	if j.silent {
		want = []string{"0=24", "1=24", "2=24", "3=24", "4=24"}
	}
	expectRows(j.t, j.output(), want)
}

func (j *roamer) output() *sink[string] {
	all := newSink[string]()
	for _, s := range j.jobs.Range {
		all.committed = append(all.committed, s.(*sink[string]).rows()...)
	}
	return all
}

// clone returns a job with the same checkpoints and no output.
func (j *roamer) clone() *roamer {
	return &roamer{t: j.t, cfg: j.cfg, silent: j.silent, shelf: &shelf{objects: maps.Clone(j.shelf.objects)}}
}

// fromCall returns a hook that calls f at its nth call and at all later ones.
func fromCall(n int, calls *atomic.Int64, f func(first bool) error) hook {
	return func(context.Context, string) error {
		if call := calls.Add(1); call >= int64(n) {
			return f(call == int64(n))
		}
		return nil
	}
}

func eachBackend(t *testing.T, test func(*testing.T, millrace.Backend)) {
	t.Parallel()
	for _, backend := range []millrace.Backend{millrace.Memory, millrace.LSM} {
		inBubble(t, backend.String(), func(t *testing.T) { test(t, backend) })
	}
}
