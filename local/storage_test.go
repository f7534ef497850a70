package local_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

var blobName = regexp.MustCompile(`blob-[0-9a-f]{32}`)

// expectTidy wants the blobs that the manifests name, and no others.
func (j *roamer) expectTidy() {
	j.t.Helper()
	var want []string
	for _, key := range j.shelf.named(jobURL + "/checkpoint-") {
		for _, name := range blobName.FindAll(j.shelf.objects[key], -1) {
			want = append(want, jobURL+"/"+string(name))
		}
	}
	slices.Sort(want)
	if got := j.shelf.named(jobURL + "/blob-"); !slices.Equal(got, slices.Compact(want)) || len(got) == 0 {
		j.t.Fatalf("the blobs are\n%v, and the manifests name\n%v", got, want)
	}
}

// errFull is an error that is not tried again.
var errFull = fmt.Errorf("%w: %w", fs.ErrPermission, syscall.ENOSPC)

func TestLossOfTheMachineAtEveryCallOfTheStorage(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		for n := 1; ; n++ {
			j := newRoamer(t, backend)
			j.cfg.KeepCheckpoints = 1 + n%3
			var calls atomic.Int64
			if err := j.advance(fromCall(n, &calls, func(bool) error { return errFull })); err != nil && !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("call %d: the cause is lost: %v", n, err)
			}
			j.cfg.CheckpointEvery = time.Hour
			j.finish(nil)
			j.expectTidy()
			if calls.Load() < int64(n) {
				return
			}
		}
	})
}

func TestEveryRetainedCheckpointRestoresAfterOneFailedMidway(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		j := newRoamer(t, backend)
		j.cfg.KeepCheckpoints, j.cfg.Partitions, j.silent = 3, 2, true
		j.must(j.advance(nil))
		expectError(t, j.advance(nth("after Put", 2, func(context.Context) error { return errFull })), "no space")
		j.must(j.advance(nil))
		j.expectTidy()
		files := j.shelf.named(jobURL + "/checkpoint-")
		if len(files) != 6 {
			t.Fatalf("want three checkpoints, got %v", files)
		}
		for keep := 2; keep <= len(files); keep += 2 {
			older := j.clone()
			for _, key := range files[keep:] {
				delete(older.shelf.objects, key)
			}
			older.finish(nil)
		}
	})
}

func TestSavepointIsWholeOrAbsentAfterAFailureAtEveryCall(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		stopped := newRoamer(t, backend)
		stopped.silent = true
		stopped.must(stopped.advance(nil))
		for n := 1; ; n++ {
			j := stopped.clone()
			var calls atomic.Int64
			err := j.app(fromCall(n, &calls, func(bool) error { return errFull })).Savepoint(t.Context(), savepointURL)
			if err != nil && len(j.shelf.named(savepointURL+"/checkpoint-")) == 0 {
				j.must(j.app(nil).Savepoint(t.Context(), savepointURL))
			}
			j.cfg.Checkpoints, j.cfg.FromSavepoint, j.cfg.Backend = jobURL+"2", savepointURL, millrace.Memory
			if j.finish(nil); calls.Load() < int64(n) {
				return
			}
		}
	})
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestStorageThatFailsHangsAndBreaksOffIsTriedAgain(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		for seed := range uint64(4) {
			var mu sync.Mutex
			random, faults := rand.New(rand.NewPCG(seed, 0)), 0
			flaky := func(ctx context.Context, call string) error {
				mu.Lock()
				// Fewer faults than a call has tries, so that no order of calls is fatal.
				n := random.IntN(24)
				if n < 2 && call != "Commit" && call != "Discard" {
					faults++
				} else {
					n = -1
				}
				spent := faults > 5
				mu.Unlock()
				switch {
				case spent || n < 0:
					return nil
				case n == 0:
					return hang(ctx)
				}
				return io.ErrUnexpectedEOF
			}
			j := newRoamer(t, backend)
			j.must(j.advance(nil))
			if j.finish(flaky); faults == 0 {
				t.Fatalf("seed %d made no fault", seed)
			}
		}
		for _, call := range []string{"after PutIfAbsent", "after Put", "midway through blob", "midway through checkpoint"} {
			for _, fault := range []func(context.Context) error{inject, hang} {
				j := newRoamer(t, backend)
				j.must(j.advance(nil))
				j.finish(nth(call, 1, fault))
			}
		}
	})
}

func TestStorageThatStaysDownEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newRoamer(t, millrace.Memory)
		j.must(j.advance(nil))
		for _, down := range []string{"List", "Put", "PutIfAbsent", "Get blob", "midway through blob"} {
			err := j.app(func(ctx context.Context, call string) error {
				if call == down {
					return hang(ctx)
				}
				return nil
			}).Run(t.Context())
			if expectError(t, err, jobURL, "no progress", "tried 6 times"); errors.Is(err, local.ErrDamaged) {
				t.Fatalf("%s: an outage is taken for damage: %v", down, err)
			}
		}
		j.finish(nil)
	})
}

func TestServerWithoutConditionalWritesIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newRoamer(t, millrace.Memory)
		j.shelf.careless = true
		expectError(t, j.advance(nil), jobURL, "conditional writes")
		expectError(t, j.app(nil).Savepoint(t.Context(), savepointURL), savepointURL, "conditional writes")
		expectRows(t, j.output(), nil)
	})
}

func TestSecretsOfAURLStayOutOfErrorsLogsAndManifests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const query = "?token=opensesame"
		var seen strings.Builder
		j := newRoamer(t, millrace.Memory)
		j.silent = true
		j.must(j.advance(nil))
		j.must(j.app(nil).Savepoint(t.Context(), savepointURL+query))
		j.cfg.Checkpoints, j.cfg.FromSavepoint = jobURL+"2"+query, savepointURL+query
		j.cfg.Logger = slog.New(slog.NewTextHandler(&seen, nil))
		leak := func(context.Context) error {
			return fmt.Errorf("%w: GET %s: bad token opensesame", fs.ErrPermission, j.cfg.Checkpoints)
		}
		for _, call := range []string{"List", "PutIfAbsent", "Get blob"} {
			err := j.advance(nth(call, 1, leak))
			expectError(t, err, "bad token")
			fmt.Fprintf(&seen, "%+v\n", err)
		}
		// The manifest's origin is not enough to open the savepoint with.
		j.cfg.FromSavepoint = ""
		expectError(t, j.advance(nil), savepointURL, "FromSavepoint again")
		j.cfg.FromSavepoint = savepointURL + query
		j.finish(nth("Delete", 1, leak))
		for _, data := range j.shelf.objects {
			seen.Write(data)
		}
		if text := seen.String(); strings.Contains(text, "opensesame") || !strings.Contains(text, "could not be deleted") {
			t.Fatalf("want a warning and no secret in:\n%s", text)
		}
	})
}

func TestCloudURLWithoutThePackageNamesTheRemedy(t *testing.T) {
	j := newTally(t)
	j.cfg.Checkpoints = "s3://user:opensesame@bucket/job?token=opensesame"
	err := j.run(t.Context())
	if expectError(t, err, "s3://bucket/job", "OpenBucket to cloud.Open"); strings.Contains(err.Error(), "opensesame") {
		t.Fatal(err)
	}
}

func TestNoCloudCodeIsLinked(t *testing.T) {
	t.Parallel()
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(deps), "pebble") {
		t.Fatalf("go list gave %v:\n%s", err, deps)
	}
	if found := regexp.MustCompile(`(?im)^.*(gocloud\.dev|aws|azure|cloud\.google|grpc|millrace/cloud).*$`).Find(deps); found != nil {
		t.Fatalf("package local links %s", found)
	}
}

func TestStorageStats(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend millrace.Backend) {
		j := newRoamer(t, backend)
		j.cfg.Partitions, j.cfg.CheckpointEvery = 2, time.Hour
		j.must(j.advance(nil))
		before := j.shelf.named(jobURL + "/blob-")
		app := j.app(func(_ context.Context, call string) error {
			if call == "Put" {
				time.Sleep(time.Second)
			}
			return nil
		})
		j.must(app.Run(t.Context()))
		var size, added int64
		for _, key := range j.shelf.named(jobURL + "/blob-") {
			if size += int64(len(j.shelf.objects[key])); !slices.Contains(before, key) {
				added += int64(len(j.shelf.objects[key]))
			}
		}
		got := app.StorageStats()
		if c := got.Checkpoint; c.Bytes != size || c.UploadedBytes != added || got.UploadedBytes != added || c.Duration < time.Second || c.Pause != 0 {
			t.Errorf("got %+v, want %d bytes of which %d are new, and uploads that pause nothing", got, size, added)
		}
		// The last 80 events are of 5 keys, which lsm has to read first. It then merges their old and new rows.
		want := local.StoreStats{Name: "counts", Rows: 5, Hits: 80, Writes: 5}
		if lsm := got.LSM; backend == millrace.LSM {
			want.Hits, want.Misses = 75, 5
			if min(lsm.CacheHits, lsm.CacheMisses, lsm.BytesRead, lsm.BytesWritten, lsm.MemoryBytes) <= 0 || lsm.DiskBytes != lsm.BytesCompacted || lsm.DiskBytes == 0 {
				t.Errorf("got %+v", lsm)
			}
		} else if lsm != (local.LSMStats{}) {
			t.Errorf("the memory backend has %+v", lsm)
		}
		if want.Bytes = max(got.Stores[0].Bytes, 1); got.Stores[0] != want {
			t.Errorf("got %+v, want %+v", got.Stores, want)
		}
	})
}
