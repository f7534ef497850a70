package local_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// The older run is suspended at each of its calls in turn, while a newer one
// starts and gets more or less far.
func TestOlderRunIsFencedWhereverItIs(t *testing.T) {
	t.Parallel()
	for name, newer := range map[string]func() hook{
		"stops":                    func() hook { return nil },
		"dies after its Discard":   func() hook { return nth("Discard", 2, inject) },
		"dies before its Commit":   func() hook { return nth("Commit", 2, inject) },
		"dies before it publishes": func() hook { return nth("after Put", 2, func(context.Context) error { return errFull }) },
	} {
		inBubble(t, name, func(t *testing.T) {
			fenced := 0
			for n := 1; ; n++ {
				j := newRoamer(t, millrace.Memory)
				j.must(j.advance(nil))
				var calls atomic.Int64
				var left, committed []string
				resume := make(chan struct{})
				err := j.advance(fromCall(n, &calls, func(first bool) error {
					if first {
						if err := j.advance(newer()); errors.Is(err, local.ErrFenced) || errors.Is(err, local.ErrDamaged) {
							t.Errorf("call %d: the newer run failed: %v", n, err)
						}
						left, committed = j.shelf.named(jobURL), j.output().texts()
						close(resume)
					}
					<-resume
					return nil
				}))
				if errors.Is(err, local.ErrFenced) {
					fenced++
					expectRows(t, j.output(), committed)
					if newest := left[slices.IndexFunc(left, func(key string) bool { return strings.Contains(key, "/run-") })-1]; j.shelf.objects[newest] == nil {
						t.Fatalf("call %d: %s is gone", n, newest)
					}
				} else if err != nil {
					t.Fatalf("call %d: %v", n, err)
				}
				j.finish(nil)
				if j.expectTidy(); calls.Load() < int64(n) {
					if fenced < n/2 {
						t.Fatalf("only %d of %d runs were fenced", fenced, n)
					}
					return
				}
			}
		})
	}
}

func TestOfTwoNewJobsOneFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 {
			j := newRoamer(t, millrace.Memory)
			first, second, result := j.app(nil), j.app(nil), make(chan error)
			go func() { result <- first.Run(t.Context()) }()
			a, b := second.Run(t.Context()), <-result
			if !errors.Is(errors.Join(a, b), local.ErrFenced) || a != nil && b != nil {
				t.Fatalf("want one fenced and one finished, got %v and %v", a, b)
			}
			expectRows(t, j.output(), tallied(120, 0))
		}
	})
}

func counting(call string, n *atomic.Int64) hook {
	return func(_ context.Context, at string) error {
		if at == call {
			n.Add(1)
		}
		return nil
	}
}

func TestRestoreUsesLocalCopiesThatAreWhole(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		for name, c := range map[string]struct {
			harm      func(j *roamer, path string) error
			downloads int64
		}{
			"whole":   {func(*roamer, string) error { return nil }, 0},
			"missing": {func(_ *roamer, path string) error { return os.Remove(path) }, 1},
			"changed": {func(_ *roamer, path string) error {
				data, _ := os.ReadFile(path)
				return os.WriteFile(path, flipped(data), 0o600)
			}, 1},
			"the only one": {func(j *roamer, path string) error {
				delete(j.shelf.objects, jobURL+"/"+filepath.Base(path))
				return nil
			}, 0},
		} {
			j := newRoamer(t, backend)
			j.cfg.StateDir = t.TempDir()
			j.must(j.advance(nil))
			copies, _ := filepath.Glob(filepath.Join(j.cfg.StateDir, "copies", "*"))
			if blobs := j.shelf.named(jobURL + "/blob-"); len(copies) != len(blobs) {
				t.Fatalf("there are the copies %v of %v", copies, blobs)
			}
			j.must(c.harm(j, copies[0]))
			var downloads atomic.Int64
			if j.finish(counting("Get blob", &downloads)); downloads.Load() != c.downloads {
				t.Errorf("with a copy that is %s there were %d downloads", name, downloads.Load())
			}
			j.expectTidy()
		}
	})
}

func TestEmptyLocationIsRefusedIfTheStateDirectoryKnowsBetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, change := range [][2]string{{jobURL, jobURL + "x"}, {jobURL, ""}, {"", jobURL}} {
			j := newRoamer(t, millrace.Memory)
			j.cfg.StateDir, j.cfg.Checkpoints = t.TempDir(), change[0]
			j.must(j.advance(nil))
			j.cfg.Checkpoints = change[1]
			expectError(t, j.advance(nil), "no checkpoints in", j.cfg.StateDir)
			j.cfg.Checkpoints = change[0]
			j.finish(nil)
		}
	})
}

func flipped(data []byte) []byte {
	data = bytes.Clone(data)
	data[len(data)/2] ^= 1
	return data
}

func TestDamageToAnyFileIsAnErrorThatNamesIt(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		stopped := newRoamer(t, backend)
		stopped.must(stopped.advance(nil))
		stopped.must(stopped.app(nil).Savepoint(t.Context(), savepointURL))
		for key, data := range stopped.shelf.objects {
			if !blobName.MatchString(key) && !strings.HasSuffix(key, ".json") {
				continue // It holds nothing.
			}
			for _, damaged := range [][]byte{flipped(data), data[:len(data)-1], {}, nil} {
				j := stopped.clone()
				j.jobs.Store(stopped.onlyJob())
				if j.shelf.objects[key] = damaged; damaged == nil {
					delete(j.shelf.objects, key)
				}
				if strings.HasPrefix(key, savepointURL) {
					j.cfg.Checkpoints, j.cfg.FromSavepoint = jobURL+"2", savepointURL
				}
				for range 2 {
					err := j.advance(nil)
					if expectError(t, err, key); !errors.Is(err, local.ErrDamaged) {
						t.Fatalf("not marked as damage: %v", err)
					}
				}
				expectRows(t, j.output(), tallied(40, 0))
			}
		}
	})
}

func (j *roamer) onlyJob() (id, sink any) {
	for id, sink = range j.jobs.Range {
		break
	}
	return id, sink
}

// loseNewest takes two checkpoints and deletes what only the second has.
func loseNewest(j *roamer) (lost string) {
	j.cfg.KeepCheckpoints = 2
	j.must(j.advance(nil))
	older := j.shelf.objects[j.shelf.named(jobURL + "/checkpoint-")[0]]
	blobs := j.shelf.named(jobURL + "/blob-")
	lost = blobs[slices.IndexFunc(blobs, func(key string) bool { return !bytes.Contains(older, []byte(blobName.FindString(key))) })]
	delete(j.shelf.objects, lost)
	return lost
}

func TestFallsBackIfNoOutputWouldBeRepeated(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		var log strings.Builder
		j := newRoamer(t, backend)
		j.silent, j.cfg.Logger = true, slog.New(slog.NewTextHandler(&log, nil))
		lost := loseNewest(j)
		if j.finish(nil); !strings.Contains(log.String(), lost) {
			t.Errorf("no warning names %s: %s", lost, &log)
		}
	})
}

func TestStopsIfFallingBackWouldRepeatOutput(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		j := newRoamer(t, backend)
		lost := loseNewest(j)
		for range 2 {
			expectError(t, j.advance(nil), lost, "Checkpoint 2 is whole", "would repeat output", "higher numbers")
			expectRows(t, j.output(), tallied(40, 0))
		}
		for _, key := range j.shelf.named(jobURL + "/checkpoint-")[2:] {
			delete(j.shelf.objects, key)
		}
		j.cfg.CheckpointEvery = time.Hour
		j.must(j.app(nil).Run(t.Context()))
		if rows := j.output().texts(); len(rows) != 140 || len(slices.Compact(rows)) != 120 {
			t.Errorf("the remedy should repeat one checkpoint's 20 rows, and gave %v", rows)
		}
	})
}
