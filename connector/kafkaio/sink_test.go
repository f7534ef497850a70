package kafkaio_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/connector/kafkaio"
	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/millracetest"
)

func (r *rig) sink(name string, options ...kafkaio.SinkOptions) connector.Sink[record] {
	return kafkaio.Sink(r.config, topic{Name: name}, options...)
}

func (r *rig) writer(s connector.Sink[record], job string) connector.Writer[record] {
	r.t.Helper()
	r.Must(s.Discard(r.ctx, job))
	w, err := s.Open(r.ctx, job, 0)
	r.Must(err)
	r.t.Cleanup(func() { _ = w.Close() })
	return w
}

func (r *rig) prepare(w connector.Writer[record], records ...record) []string {
	r.t.Helper()
	equal(r.t, must(w.Write(r.ctx, records)), len(records))
	return []string{must(w.Prepare(r.ctx, 0))}
}

// ids returns the transactional ids of a topic's sinks, or those in some states.
func (r *rig) ids(name string, states ...string) (ids []string) {
	for id := range must(r.Admin.ListTransactions(r.ctx, nil, states)) {
		if strings.Contains(id, "/"+name+"/") {
			ids = append(ids, id)
		}
	}
	return ids
}

// timeOut aborts the open transactions and changes their epochs, as the brokers do at the timeout.
func (r *rig) timeOut(name string) {
	for _, id := range r.ids(name, "Ongoing") {
		_, _, err := r.Client(kgo.TransactionalID(id)).ProducerID(r.ctx)
		r.Must(err)
	}
}

// big makes records that fill a batch between them, so that a Writer sends them before Prepare.
func big(words string) []record {
	records := typed(words)
	for i := range records {
		records[i].Key = strings.Repeat("k", 600_000)
	}
	return records
}

// committed is what consumers see once the transactions that are still open have ended.
// Those of another job hold them up until then.
func (r *rig) committed(name string) (records []record) {
	left := map[int32]int64{}
	for partition, end := range must(r.Admin.ListEndOffsets(r.ctx, name))[name] {
		if end.Offset > 0 {
			left[partition] = end.Offset
		}
	}
	client := r.Client(kgo.ConsumeTopics(name), kgo.KeepControlRecords(), kgo.FetchMaxWait(10*time.Millisecond))
	defer client.Close()
	open := map[[2]int64][]record{}
	for len(left) > 0 {
		fetches := client.PollFetches(r.ctx)
		r.Must(fetches.Err())
		for raw := range fetches.RecordsAll() {
			if of := [2]int64{raw.ProducerID, int64(raw.Partition)}; !raw.Attrs.IsControl() {
				open[of] = append(open[of], typed(string(raw.Value))...)
			} else if ended := open[of]; ended != nil {
				if delete(open, of); raw.Key[3] == 1 {
					records = append(records, ended...)
				}
			}
			if raw.Offset+1 >= left[raw.Partition] {
				delete(left, raw.Partition)
			}
		}
	}
	return records
}

func TestSinkSuite(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 3)
	millracetest.SinkSuite[record]{
		New:     func() connector.Sink[record] { return r.sink(name) },
		Visible: func() []record { return r.committed(name) },
		Row:     func(i int) record { return typed(fmt.Sprint("row", i))[0] },
		BadRow:  func() record { return record{Key: strings.Repeat("k", 2<<20)} },
	}.Run(t)
	equal(t, len(r.Read(name)), len(r.committed(name)))
}

func TestRecordsAreWrittenAsTheKafkaRuntimeWritesThem(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 5)
	s, old := r.sink(name), time.UnixMilli(-5000).UTC()
	records := append(typed(numbered("key", 20)), record{NoKey: true, Value: millrace.Some(""), Time: noon}, record{Time: old, Headers: millrace.Headers{}.WithNull("null")})
	r.Must(s.Commit(r.ctx, r.prepare(r.writer(s, "job"), records...)))
	got := r.Read(name)
	equal(t, len(got), len(records))
	for _, raw := range got {
		switch {
		case raw.Key == nil:
			equal(t, []any{raw.Partition, raw.Value}, []any{int32(0), []byte{}})
			continue
		case raw.Value == nil:
			equal(t, raw.Headers, []kgo.RecordHeader{{Key: "null"}, {Key: "millrace.time", Value: []byte("-5000")}})
		default:
			equal(t, []any{raw.Timestamp.UTC(), raw.Value}, []any{noon, raw.Key})
		}
		equal(t, raw.Partition, kafkatest.Partition(raw.Key, 5))
	}
}

func TestRoutesAndBadRecords(t *testing.T) {
	r := newRig(t)
	small, compacted := r.Topic("small", 1, "max.message.bytes=2000"), r.Topic("compacted", 1, "cleanup.policy=compact")
	s := kafkaio.Sink(r.config, topic{Name: r.Name("out"), Route: func(r record) string { return r.Value.Value[1:] }})
	w := r.writer(s, "job")
	to := func(name string) record { return record{Key: "k", Value: millrace.Some(">" + name)} }
	for cause, bad := range map[string]record{
		`"a b"`: to("a b"), "internal one": to("__consumer_offsets"), "panic": {},
		"max.message.bytes": {Key: strings.Repeat("k", 2000), Value: to(small).Value}, "is compacted": {NoKey: true, Value: to(compacted).Value},
	} {
		n, err := w.Write(r.ctx, []record{to(compacted), bad, to(small)})
		refused(t, err, cause)
		equal(t, []any{n, errors.Is(err, connector.ErrBadRow)}, []any{1, true})
	}
	var many []record // for several batches
	for range 200 {
		many = append(many, to(small))
	}
	r.Must(s.Commit(r.ctx, r.prepare(w, many...)))
	equal(t, []int{len(r.Read(small)), len(r.Read(compacted))}, []int{200, 5})
}

func TestIDsAreUsedAgainAndOldReceiptsChangeNothing(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 1)
	s, words := r.sink(name), numbered("w", 10)
	w := r.writer(s, "job")
	var all, last []string
	for _, record := range typed(words) {
		next := r.prepare(w, record)
		r.Must(s.Commit(r.ctx, last))
		all, last = append(all, last...), next
	}
	equal(t, len(r.ids(name)), 4)
	r.Must(r.sink(name).Commit(r.ctx, all))
	equal(t, r.values(name), numbered("w", 9))
	r.Must(s.Commit(r.ctx, last))
	equal(t, r.values(name), words)
}

func TestAPreparedTransactionThatTimesOutIsWrittenAgainOnce(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 3)
	records := append(typed(numbered("w", 9)), record{Key: "old", Time: time.UnixMilli(-1).UTC(), Headers: millrace.Headers{}.With("a", "b")})
	receipts := r.prepare(r.writer(r.sink(name, kafkaio.SinkOptions{TransactionTimeout: time.Second}), "job"), records...)
	r.Await("the brokers to abort it", func() bool { return len(r.ids(name, "Ongoing")) == 0 })
	equal(t, r.values(name), "")

	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			if err := r.sink(name).Commit(r.ctx, receipts); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	r.Must(r.sink(name).Commit(r.ctx, receipts))
	got := map[string]record{}
	for partition := range 3 {
		for _, row := range must(rowsOf(r.ctx, r.open(r.source(name), fmt.Sprint(partition), ""))) {
			got[row.Value.Key] = row.Value
		}
	}
	equal(t, len(r.Read(name)), len(records))
	for _, want := range records {
		a, _ := got[want.Key].Headers.Get("a")
		equal(t, []any{got[want.Key].Value, got[want.Key].Time, a == "b"}, []any{want.Value, want.Time, want.Key == "old"})
	}
}

func TestRecordsKeepTheirOrderWhenAnEarlierTransactionIsWrittenAgain(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 1)
	s := r.sink(name)
	w := r.writer(s, "job")
	first := r.prepare(w, typed("a b")...)
	r.timeOut(name)
	second := r.prepare(w, typed("c")...)
	must(w.Write(r.ctx, big("d e")))
	r.Must(s.Commit(r.ctx, first))
	r.Must(s.Commit(r.ctx, second))
	equal(t, r.values(name), "a b c")
	r.Must(s.Commit(r.ctx, r.prepare(w, typed("f")...)))
	equal(t, r.values(name), "a b c d e f")
}

func TestTheSinkWaitsOutAnOutageThatAbortsItsTransactions(t *testing.T) {
	r := newRig(t)
	line, name := r.network(), r.Topic("out", 1)
	s := r.sink(name)
	w := r.writer(s, "job")
	first := r.prepare(w, typed("a")...)
	must(w.Write(r.ctx, big("b c")))
	line.cut()
	done := make(chan error)
	go func() { done <- s.Commit(r.ctx, first) }()
	go func() { _, err := w.Write(r.ctx, big("d")); done <- err }()
	r.awaitOutage()
	r.timeOut(name)
	line.mend()
	r.Must(errors.Join(<-done, <-done))
	r.Must(s.Commit(r.ctx, r.prepare(w, typed("e")...)))
	equal(t, r.values(name), "a b c d e")
	equal(t, len(r.outages.Current()), 0)
}

func TestAFormerRunIsFencedAndHoldsUpNoReader(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 1)
	former, s := r.writer(r.sink(name), "job"), r.sink(name)
	r.prepare(former, typed("x")...)
	r.Must(s.Discard(r.ctx, "job"))
	must(former.Write(r.ctx, typed("y")))
	_, err := former.Prepare(r.ctx, 0)
	refused(t, err, "a later run has taken over")
	r.Must(former.Close())
	r.Must(s.Commit(r.ctx, r.prepare(r.writer(s, "job-r2"), typed("a")...)))
	r.Await("the record", func() bool { return r.values(name) == "a" })
}

func TestOutputThatMayBeLostIsRefused(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 1)
	receipts := r.prepare(r.writer(r.sink(name), "job"), typed("a b c")...)
	r.timeOut(name)
	r.deleteBefore(name, 1)
	refused(t, r.sink(name).Commit(r.ctx, receipts), "has since removed its records", "SkipGaps")
	for range 2 {
		r.Must(r.sink(name, kafkaio.SinkOptions{SkipGaps: true}).Commit(r.ctx, receipts))
		equal(t, r.values(name), "b c")
	}
	r.deleteBefore(name, r.end(name))
	refused(t, r.sink(name).Commit(r.ctx, receipts), "can still say whether", "SkipGaps")
	r.Must(r.sink(name, kafkaio.SinkOptions{SkipGaps: true}).Commit(r.ctx, receipts))
}

func TestACommitIsConfirmedAfterItsRecordsHaveExpired(t *testing.T) {
	r := newRig(t)
	name := r.Topic("out", 1)
	s := r.sink(name)
	w := r.writer(s, "job")
	receipts := r.prepare(w, typed("a")...)
	r.Must(s.Commit(r.ctx, receipts))
	r.prepare(w, typed("x")...)
	r.Must(r.sink(name).Discard(r.ctx, "job"))
	r.deleteBefore(name, r.end(name))
	r.Must(r.sink(name).Commit(r.ctx, receipts))
}

func TestABatchWhoseAnswerIsLostIsWrittenOnce(t *testing.T) {
	r := newFakeRig(t)
	name := r.Topic("out", 1)
	s := r.sink(name)
	w := r.writer(s, "job")
	var sent atomic.Int32
	r.Fake.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { sent.Add(1); return nil, nil, false })
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 2})
	r.Must(s.Commit(r.ctx, r.prepare(w, typed("a b")...)))
	equal(t, []any{r.values(name), sent.Load()}, []any{"a b", int32(3)})
}
