package millracetest_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/millracetest"
)

// A verdict is a test that only notes why it failed.
type verdict struct {
	testing.TB
	message string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// catches runs a suite with each flaw, and with none, which must pass.
func catches(t *testing.T, messages map[string]string, run func(tb millracetest.TB, flaw string)) {
	run(t, "")
	for flaw, want := range messages {
		v := &verdict{TB: t}
		var group sync.WaitGroup
		group.Go(func() { run(v, flaw) })
		if group.Wait(); !strings.Contains(v.message, want) {
			t.Errorf("%s: got %q, want %q", flaw, v.message, want)
		}
	}
}

type flawedCodec struct {
	flaw  string
	buf   [64]byte
	calls byte
}

func (c *flawedCodec) Append(dst, v []byte) ([]byte, error) {
	var mark byte
	switch c.flaw {
	case "ignores dst":
		dst = nil
	case "reuses its result":
		dst = c.buf[:0]
	case "truncates":
		v = v[:min(len(v), 3)]
	case "varies":
		c.calls++
		mark = c.calls
	}
	return append(append(dst, mark), v...), nil
}

func (c *flawedCodec) Decode(data []byte) ([]byte, error) {
	if len(data) == 0 && c.flaw != "trusts its input" {
		return nil, io.ErrUnexpectedEOF
	}
	switch c.flaw {
	case "points into data":
		return data[1:], nil
	case "reuses its value":
		return append(c.buf[:0], data[1:]...), nil
	}
	return slices.Clone(data[1:]), nil
}

func TestCodecSuite(t *testing.T) {
	catches(t, map[string]string{
		"ignores dst": "did not keep what dst held", "reuses its result": "later Append", "truncates": "came back as",
		"varies": "not deterministic", "trusts its input": "panicked", "points into data": "must copy", "reuses its value": "later Decode",
	}, func(tb millracetest.TB, flaw string) {
		millracetest.CodecSuite[[]byte]{Codec: &flawedCodec{flaw: flaw}, Values: [][]byte{[]byte("one"), []byte("three")}, Deterministic: true}.Run(tb)
	})
}

// A flawedSource counts to five.
type flawedSource struct {
	flaw   string
	live   chan struct{} // if not nil, it is closed when the test ends
	next   int
	idle   bool
	shared [1]int
}

func (s *flawedSource) Partitions(context.Context) ([]string, error) {
	if s.flaw == "misnames" {
		return []string{"other"}, nil
	}
	return []string{"p"}, nil
}

func (s *flawedSource) Open(_ context.Context, _, position string) (local.Reader[[]int], error) {
	if s.flaw != "starts over" {
		s.next, _ = strconv.Atoi(position)
	}
	if s.flaw == "late bookmarks" {
		return lateBookmarker{s}, nil
	}
	return s, nil
}

func (s *flawedSource) Read(ctx context.Context, rows []local.Row[[]int]) (n int, err error) {
	for ; n < len(rows) && s.next < 5; n, s.next = n+1, s.next+1 {
		row := local.Row[[]int]{Value: []int{s.next}, Offset: int64(s.next)}
		switch s.flaw {
		case "reuses values":
			s.shared[0], row.Value = s.next, s.shared[:]
		case "fills in part":
			row.Err = rows[n].Err
		}
		rows[n] = row
	}
	switch {
	case n > 0:
	case s.live == nil:
		err = io.EOF
	case !s.idle && s.flaw != "blocks at once":
		s.idle = true
	case s.flaw == "ignores its context":
		<-s.live
	default:
		<-ctx.Done()
		err = ctx.Err()
	}
	return n, err
}

func (s *flawedSource) Position() string {
	if s.flaw == "runs ahead" {
		return strconv.Itoa(s.next + 1)
	}
	return strconv.Itoa(s.next)
}

func (*flawedSource) Close() error { return nil }

type lateBookmarker struct{ *flawedSource }

func (b lateBookmarker) Bookmark() func(int) string { return func(int) string { return b.Position() } }

func TestSourceSuite(t *testing.T) {
	suite := func(live chan struct{}) func(millracetest.TB, string) {
		return func(tb millracetest.TB, flaw string) {
			millracetest.SourceSuite[[]int]{
				New:  func() local.Source[[]int] { return &flawedSource{flaw: flaw, live: live} },
				Want: map[string][][]int{"p": {{0}, {1}, {2}, {3}, {4}}}, Live: live != nil,
			}.Run(tb)
		}
	}
	catches(t, map[string]string{
		"misnames": "its partitions are", "starts over": "from the position", "runs ahead": "from the position",
		"late bookmarks": "from the position", "reuses values": "memory of its own", "fills in part": "overwrite rows whole",
	}, suite(nil))
	synctest.Test(t, func(t *testing.T) {
		live := make(chan struct{})
		defer close(live)
		catches(t, map[string]string{"blocks at once": "before blocking", "ignores its context": "went on waiting"}, suite(live))
	})
}

// A flawedSink is its own destination.
type flawedSink struct {
	flaw     string
	mu       sync.Mutex
	prepared map[string][]int // by job, checkpoint and task
	visible  []int
}

func (s *flawedSink) Open(_ context.Context, job string, task int) (local.Writer[int], error) {
	return &flawedWriter{sink: s, job: job, task: task}, nil
}

func (s *flawedSink) Commit(_ context.Context, receipts []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flaw == "commits all" {
		receipts = slices.Collect(maps.Keys(s.prepared))
	}
	for _, receipt := range receipts {
		rows, ok := s.prepared[receipt]
		if !ok && s.flaw == "refuses a repeat" {
			return io.ErrUnexpectedEOF
		}
		if s.visible = append(s.visible, rows...); s.flaw != "commits twice" {
			delete(s.prepared, receipt)
		}
	}
	return nil
}

func (s *flawedSink) Discard(_ context.Context, job string) error {
	maps.DeleteFunc(s.prepared, func(receipt string, _ []int) bool {
		return strings.HasPrefix(receipt, job+" ") || s.flaw == "discards all"
	})
	return nil
}

type flawedWriter struct {
	sink     *flawedSink
	job      string
	task     int
	staged   [][]int
	receipts []string
}

func (w *flawedWriter) Write(_ context.Context, rows []int) (int, error) {
	w.sink.mu.Lock()
	defer w.sink.mu.Unlock()
	switch w.sink.flaw {
	case "writes through":
		w.sink.visible = append(w.sink.visible, rows...)
	case "keeps the slice":
		w.staged = append(w.staged, rows)
	default:
		w.staged = append(w.staged, slices.Clone(rows))
	}
	return len(rows), nil
}

func (w *flawedWriter) Prepare(_ context.Context, checkpoint int64) (string, error) {
	receipt := fmt.Sprintf("%s %d %d", w.job, checkpoint, w.task)
	if w.sink.flaw == "ignores the task" {
		receipt = fmt.Sprintf("%s %d", w.job, checkpoint)
	}
	w.sink.prepared[receipt], w.staged, w.receipts = slices.Concat(w.staged...), nil, append(w.receipts, receipt)
	return receipt, nil
}

func (w *flawedWriter) Close() error {
	for _, receipt := range w.receipts {
		if w.sink.flaw == "drops at Close" {
			delete(w.sink.prepared, receipt)
		}
	}
	return nil
}

func TestSinkSuite(t *testing.T) {
	catches(t, map[string]string{
		"writes through": "after Write", "keeps the slice": "must show the prepared rows", "ignores the task": "must show the prepared rows",
		"commits twice": "each prepared row", "commits all": "each prepared row", "drops at Close": "each prepared row",
		"refuses a repeat": "committed in part", "discards all": "other jobs",
	}, func(tb millracetest.TB, flaw string) {
		s := &flawedSink{flaw: flaw, prepared: map[string][]int{}}
		millracetest.SinkSuite[int]{
			New: func() local.Sink[int] { return s }, Visible: func() []int { return s.visible }, Row: func(i int) int { return i + 1 },
		}.Run(tb)
	})
}
