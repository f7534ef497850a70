package local_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestSliceSourceKeepsTheRules(t *testing.T) {
	all := events(20, 3)
	millracetest.SourceSuite[event]{
		New:  func() local.Source[event] { return local.SliceSource(all) },
		Want: map[string][]event{"0": all},
	}.Run(t)
	for _, position := range []string{"21", "line 3"} {
		if _, err := local.SliceSource(all).Open(t.Context(), "0", position); !errors.Is(err, local.ErrInputChanged) {
			t.Errorf("opening at %q: %v", position, err)
		}
	}
}

// copyTo runs a topology that only copies a source to a function.
func copyTo(t *testing.T, from local.Source[event], skip bool, write func(context.Context, event) error) (local.Stats, error) {
	topology, in, out := millrace.NewTopology(), eventTopic("in"), eventTopic("out")
	millrace.Read(topology, in).Write(out)
	if skip {
		topology.SkipFailures()
	}
	return run(t.Context(), topology, config(t), local.From(in, from), local.To(out, local.FuncSink(write)))
}

func ignore(context.Context, event) error { return nil }

func oneByOne(ctx context.Context, r local.Reader[event], rows []local.Row[event]) (int, error) {
	return r.Read(ctx, rows[:1])
}

func TestSeqSourceErrorIsNoEnd(t *testing.T) {
	for _, cause := range []error{errors.New("no connection"), io.EOF} {
		_, err := copyTo(t, local.SeqSource(func(yield func(event, error) bool) { yield(event{}, cause) }), true, ignore)
		expectError(t, err, `input "in"`, "value 0", cause.Error())
	}
}

func TestFuncSinkIsCalledInTurnAndCanRejectARow(t *testing.T) {
	all, got := events(2000, 7), 0
	stats, err := copyTo(t, sourceOf(4, all...), true, func(_ context.Context, e event) error {
		if got++; got == 5 {
			return fmt.Errorf("%v: %w", e, local.ErrBadRow)
		}
		return nil
	})
	if err != nil || got != len(all) || stats.Failed != 1 || stats.Written != int64(len(all)-1) {
		t.Errorf("%d calls, %+v, %v", got, stats, err)
	}
	_, err = copyTo(t, local.SliceSource(all), true, func(context.Context, event) error { return errors.New("it is full") })
	expectError(t, err, `output "out"`, "it is full")
	_, err = copyTo(t, local.SeqSource[event](nil), false, nil)
	expectError(t, err, `"in" has a nil`, `"out" has a nil`)
}

func fileWithBadRow(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "events.csv")
	if err := os.WriteFile(path, []byte("key,at,n\n1,1,1\n2,2,x\n3,3,3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestValuesGoesOnAfterABadRow(t *testing.T) {
	var got []int64
	for e, err := range local.Values(t.Context(), file.CSV[event](fileWithBadRow(t))) {
		if err != nil {
			expectError(t, err, "events.csv, line 3")
			e.N = -1
		}
		got = append(got, e.N)
	}
	if !slices.Equal(got, []int64{1, -1, 3}) {
		t.Errorf("got %v", got)
	}
	for _, err := range local.Values(t.Context(), local.Source[event](sourceOf(2, events(9, 3)...))) {
		if err != nil {
			t.Error(err)
		}
		break // Yielding again would panic.
	}
}

func TestWrapSourceHidesNothing(t *testing.T) {
	path := fileWithBadRow(t)
	_, err := copyTo(t, local.WrapSource(local.WrapSource(file.CSV[event](path), oneByOne), oneByOne), false, ignore)
	expectError(t, err, "events.csv, line 3")

	followed := local.WrapSource(file.CSV[event](path, file.Options{Follow: true}), oneByOne)
	partitions, _ := followed.Partitions(t.Context())
	reader, err := followed.Open(t.Context(), strings.Join(partitions, ""), "")
	if err != nil {
		t.Fatal(err)
	}
	if _, ok := reader.(local.Bookmarker); !ok || reader.Close() != nil {
		t.Error("the reader is no Bookmarker, or cannot be closed")
	}

	var inbox local.Inbox[event]
	ack, err := inbox.Send(t.Context(), events(3, 3)...)
	inbox.End()
	_, runErr := copyTo(t, local.WrapSource(&inbox, oneByOne), false, ignore)
	if err := errors.Join(err, runErr, ack.Wait(t.Context())); err != nil {
		t.Error(err)
	}
}
