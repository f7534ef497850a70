package apitest_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// shout fails in the way that v names.
func shout(ctx context.Context, _, v string) (string, error) {
	switch v {
	case "error":
		return v, errors.New("no good")
	case "panic":
		panic("worse")
	case "exit":
		runtime.Goexit()
	case "slow":
		<-ctx.Done()
	case "deaf":
		time.Sleep(time.Hour)
	}
	return strings.ToUpper(v), nil
}

func TestFunctionsThatCanFail(t *testing.T) {
	type stream = millrace.Stream[string, string]
	for _, test := range []struct {
		want string
		add  func(stream) stream
	}{
		{"k=A@1 k=B@4", func(s stream) stream { return millrace.TryMap(s, shout) }},
		{"k=A@1 k=B@4", func(s stream) stream { return millrace.AsyncMap(s, millrace.Async{}, shout) }},
		{"k=b@4", func(s stream) stream {
			return millrace.TryFilter(s, func(ctx context.Context, k, v string) (bool, error) {
				v, err := shout(ctx, k, v)
				return v != "A", err
			})
		}},
		{"k=a@1 k=A@1 k=b@4 k=B@4", func(s stream) stream {
			return millrace.TryFlatMap(s, func(ctx context.Context, k, v string) ([]string, error) {
				loud, err := shout(ctx, k, v)
				return []string{v, loud}, err
			})
		}},
	} {
		topology := millrace.NewTopology()
		test.add(millrace.Read(topology, unmarked)).Write(out)
		d := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}
		expectFailure(t, d, "k=error@1", "offset 0: no good")
		expectFailure(t, d, "k=panic@1", "panic: worse")

		topology.SkipFailures()
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("in", "k=a@1 k=error@2 k=panic@3 k=b@4")
			d.expect(t, test.want)
			if failed := d.Counts().Failed; failed != 2 {
				t.Errorf("%d records failed, want 2", failed)
			}
		})
	}
}

func TestAsyncCallsThatDoNotReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := millrace.NewTopology()
		millrace.AsyncMap(millrace.Read(topology, unmarked), millrace.Async{Timeout: time.Second}, shout).Write(out)
		d, start := &driver{Driver: millracetest.New(t, topology, millracetest.Config{})}, time.Now()
		expectFailure(t, d, "k=exit@1", "ended its goroutine")
		expectFailure(t, d, "k=slow@1", "took more than 1s")
		if err := d.Try(func() { d.send("in", "k=deaf@1") }); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v, want two time-outs of a second", err, time.Since(start))
		}
		time.Sleep(time.Hour)
	})
}

func TestAsyncMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.AsyncMap[string, string, string](millrace.Read(topology, unmarked), millrace.Async{Concurrency: -1, Timeout: -1}, nil)
	expectMistakes(t, topology, "the function is nil", "the Concurrency is -1", "the Timeout is -1ns")
}
