package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

var errInjected = errors.New("injected fault")

// A faultyDisk holds one directory in memory. Its operations can fail, and a
// power cut loses unsynced data and any subset of unsynced changes of name.
type faultyDisk struct {
	calls, failAt int
	stayDown      bool // every call after the fault fails too, as in a crash

	made, madeDurably bool
	files, durable    map[string]*faultyFile
	unsynced          []func(map[string]*faultyFile)
}

type faultyFile struct {
	disk   *faultyDisk
	data   []byte
	synced int
}

func (d *faultyDisk) step() error {
	if d.calls++; d.calls == d.failAt || d.stayDown && d.calls > d.failAt {
		return errInjected
	}
	return nil
}

func (d *faultyDisk) change(apply func(map[string]*faultyFile)) error {
	if err := d.step(); err != nil {
		return err
	}
	apply(d.files)
	d.unsynced = append(d.unsynced, apply)
	return nil
}

func (d *faultyDisk) cutPower(r *rand.Rand) {
	for _, apply := range d.unsynced {
		if r.IntN(2) == 0 {
			apply(d.durable)
		}
	}
	if d.made = d.madeDurably; !d.made {
		clear(d.durable)
	}
	d.files, d.unsynced = maps.Clone(d.durable), nil
	for _, f := range d.files {
		f.data = f.data[:f.synced]
	}
}

func (d *faultyDisk) Mkdir(string) error {
	if err := d.step(); err != nil {
		return err
	}
	if d.made {
		return fs.ErrExist
	}
	d.made = true
	return nil
}

func (d *faultyDisk) Create(path string) (diskFile, error) {
	if d.files[path] != nil {
		return nil, fs.ErrExist
	}
	f := &faultyFile{disk: d}
	return f, d.change(func(files map[string]*faultyFile) { files[path] = f })
}

func (d *faultyDisk) Size(path string) (int64, error) {
	if err := d.step(); err != nil {
		return 0, err
	}
	if f := d.files[path]; f != nil {
		return int64(len(f.data)), nil
	}
	return 0, fs.ErrNotExist
}

func (d *faultyDisk) List(string) (names []string, err error) {
	for path := range d.files {
		names = append(names, filepath.Base(path))
	}
	slices.Sort(names)
	return names, d.step()
}

func (d *faultyDisk) Rename(from, to string) error {
	f := d.files[from]
	if f == nil {
		return fs.ErrNotExist
	}
	return d.change(func(files map[string]*faultyFile) {
		delete(files, from)
		files[to] = f
	})
}

func (d *faultyDisk) Remove(path string) error {
	return d.change(func(files map[string]*faultyFile) { delete(files, path) })
}

func (d *faultyDisk) SyncDir(dir string) error {
	if err := d.step(); err != nil {
		return err
	}
	if dir == "." {
		d.madeDurably = d.made
	} else {
		d.durable, d.unsynced = maps.Clone(d.files), nil
	}
	return nil
}

func (f *faultyFile) Write(p []byte) (int, error) {
	err := f.disk.step()
	if err != nil {
		p = p[:len(p)/2]
	}
	f.data = append(f.data, p...)
	return len(p), err
}

func (f *faultyFile) Sync() error {
	err := f.disk.step()
	if err == nil {
		f.synced = len(f.data)
	}
	return err
}

func (f *faultyFile) Close() error { return f.disk.step() }

// A crashJob plays the runtime: three checkpoints of one row from each of two tasks.
type crashJob struct {
	checkpoint int // the last that is durable
	receipts   []string
}

func (j *crashJob) run(ctx context.Context, d disk) (err error) {
	s := NewSink("out", Format{Ext: ".csv", Header: []byte("Name,N\n"), Encode: func(dst []byte, row unsafe.Pointer) ([]byte, error) {
		return append(dst, *(*string)(row)...), nil
	}})
	s.disk = d
	if err := s.Commit(ctx, j.receipts); err != nil {
		return err
	}
	if err := s.Discard(ctx, "job"); err != nil {
		return err
	}
	var writers []*Writer
	defer func() {
		for _, w := range writers {
			err = errors.Join(err, w.Close())
		}
	}()
	for task := range 2 {
		w, err := s.Open("job", task)
		if err != nil {
			return err
		}
		writers = append(writers, w)
	}
	for j.checkpoint < 3 {
		receipts := make([]string, len(writers))
		for task, w := range writers {
			row := fmt.Sprintf("task%d,%d\n", task, j.checkpoint+1)
			if err := w.Write(unsafe.Pointer(&row)); err != nil {
				return err
			}
			if receipts[task], err = w.Prepare(ctx, int64(j.checkpoint+1)); err != nil {
				return err
			}
		}
		j.checkpoint, j.receipts = j.checkpoint+1, receipts
		if err := s.Commit(ctx, receipts); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryFaultLeavesEachRowOnce(t *testing.T) {
	logger := slog.Default()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	t.Cleanup(func() { slog.SetDefault(logger) })

	want := map[string]string{}
	for i := range 6 {
		want[fmt.Sprintf("job-%010d-%04d.csv", i/2+1, i%2)] = fmt.Sprintf("Name,N\ntask%d,%d\n", i%2, i/2+1)
	}
	newDisk := func() *faultyDisk {
		return &faultyDisk{files: map[string]*faultyFile{}, durable: map[string]*faultyFile{}}
	}
	calm := newDisk()
	if err := new(crashJob).run(t.Context(), calm); err != nil {
		t.Fatal(err)
	}

	for seed := range calm.calls * 30 {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		d, job, got := newDisk(), new(crashJob), map[string]string{}
		// A consumer takes committed files away, once the disk has settled.
		consume := func() {
			for path, f := range d.files {
				if name := filepath.Base(path); strings.HasSuffix(name, ".csv") {
					if got[name] != "" || string(f.data) != want[name] {
						t.Fatalf("seed %d: %s holds %q, after %q", seed, name, f.data, got[name])
					}
					got[name] = string(f.data)
					delete(d.files, path)
					delete(d.durable, path)
				}
			}
		}
		// The second fault may strike the recovery from the first.
		for i, failAt := range []int{1 + seed%calm.calls, 1 + r.IntN(30), 0} {
			d.calls, d.failAt, d.stayDown = 0, failAt, failAt > 0 && r.IntN(2) == 0
			if err := job.run(t.Context(), d); err != nil && !errors.Is(err, errInjected) || i == 0 && err == nil {
				t.Fatalf("seed %d, run %d: %v", seed, i, err)
			}
			if failAt == 0 || r.IntN(2) == 0 {
				d.cutPower(r)
				if failAt == 0 || r.IntN(2) == 0 {
					consume()
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("seed %d: got %v", seed, got)
		}
	}
}
