package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/binding/bindingtest"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka"
	"github.com/millrace-streams/millrace/local"
)

type change = bindingtest.Row

func changes(name string) millrace.Topic[string, change] {
	return millrace.Topic[string, change]{
		Name: name, Watermark: millrace.InOrder(),
		Key: func(c change) string { return c.Key }, Time: func(c change) time.Time { return time.UnixMilli(epoch + c.At) },
	}
}

var (
	debits, credits = changes("debits"), changes("credits")
	copies, totals  = millrace.Topic[string, change]{Name: "copies"}, millrace.Topic[string, change]{Name: "totals"}
)

func amounts(s millrace.Stream[string, change]) stream {
	return millrace.Map(s, func(_ string, c change) int64 { return c.N })
}

func asChanges(s stream) millrace.Stream[string, change] {
	return millrace.Map(s, func(key string, n int64) change { return change{Key: key, N: n} })
}

// writeTotals writes every running total of some streams.
func writeTotals(first millrace.Stream[string, change], others ...millrace.Stream[string, change]) {
	for _, other := range others {
		first = first.Merge(other)
	}
	asChanges(millrace.Reduce(amounts(first), store{Name: "sums", NoCache: true}, add).Updates()).Write(totals)
}

func totalsOfDebits() *millrace.Topology {
	t := millrace.NewTopology()
	writeTotals(millrace.Read(t, debits))
	return t
}

func (r *rig) awaitSink(s *bindingtest.Sink, n int) {
	r.t.Helper()
	r.Await(fmt.Sprint(n, " rows in a sink"), func() bool { return len(s.Rows()) >= n })
}

// expectCounting fails unless a sink has n rows, and each key's count up by one.
func (r *rig) expectCounting(s *bindingtest.Sink, n int) {
	r.t.Helper()
	rows, last := s.Rows(), map[string]int64{}
	for _, c := range rows {
		if last[c.Key]++; c.N != last[c.Key] {
			r.t.Fatalf("row %d of key %s is %d", last[c.Key], c.Key, c.N)
		}
	}
	if len(rows) != n {
		r.t.Fatalf("there are %d rows, want %d", len(rows), n)
	}
}

func (r *rig) expectRows(s *bindingtest.Sink, want ...string) {
	r.t.Helper()
	var got []string
	for _, c := range s.Rows() {
		got = append(got, fmt.Sprint(c.Key, "=", c.N))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("got the rows %q, want %q", got, want)
	}
}

// A trap is a sink's Hook that can be set while the sink is in use.
type trap struct {
	armed atomic.Pointer[func(context.Context, string) error]
}

func (tr *trap) hook(ctx context.Context, call string) error {
	if f := tr.armed.Load(); f != nil {
		return (*f)(ctx, call)
	}
	return nil
}

// at runs f once, at the next call of a name.
func (tr *trap) at(name string, f func(context.Context) error) {
	var sprung atomic.Bool
	tr.armed.Store(new(func(ctx context.Context, call string) error {
		if call != name || sprung.Swap(true) {
			return nil
		}
		return f(ctx)
	}))
}

var errInjected = errors.New("injected")

func inject(context.Context) error { return errInjected }

func TestADatabaseCountsOnceThroughTakeoversAndAborts(t *testing.T) {
	r := newRig(t)
	const size = 12
	var traps trap
	log, copied, summed, txns := new(bindingtest.Log), &bindingtest.Sink{Hook: traps.hook}, new(bindingtest.Sink), 0
	write := func(n int) {
		for range n {
			var rows []change
			for i := range size {
				rows = append(rows, change{Partition: []string{"debits", "credits"}[i/3%2], Key: fmt.Sprint("k", i%5), N: 1})
			}
			log.Commit(rows...)
			txns++
		}
	}
	start := func() *instance {
		topology, c := millrace.NewTopology(), log.Connect()
		a, b := millrace.Read(topology, debits), millrace.Read(topology, credits)
		a.Write(copies)
		b.Write(copies)
		writeTotals(a, b)
		slow := local.WrapSource(c.Source("debits"), func(ctx context.Context, r local.Reader[change], rows []local.Row[change]) (int, error) {
			time.Sleep(time.Millisecond) // so that commits fall due within transactions
			return r.Read(ctx, rows[:2])
		})
		return r.start(topology, r.config(), kafka.From(debits, slow), local.From(credits, c.Source("credits")), kafka.To(copies, copied), kafka.To(totals, summed))
	}
	write(30)
	first := start()
	r.awaitSink(summed, txns*size)

	// It fails when its transaction has committed, and its sink has not.
	traps.at("Commit", inject)
	write(30)
	first.fails(`output "copies"`, "injected", "next owner")

	// The next is cut off as it prepares, and wakes once another has its tasks.
	second := start()
	r.awaitSink(summed, txns*size)
	frozen, thawed := make(chan struct{}), make(chan struct{})
	traps.at("Prepare", func(context.Context) error {
		second.Freeze()
		close(frozen)
		<-thawed
		return nil
	})
	write(30)
	<-frozen
	second.expire()
	third := start()
	r.awaitSink(summed, txns*size)
	close(thawed)
	second.Thaw()
	second.awaitStats("an abort", func(s kafka.Stats) bool { return s.Aborts > 0 })

	// The two share the tasks, until one is killed.
	write(30)
	second.awaitStats("its share", func(s kafka.Stats) bool { return s.Active > 0 })
	write(30)
	third.kill()
	r.awaitSink(summed, txns*size)
	second.stop()

	r.expectCounting(summed, txns*size)
	for _, commit := range copied.Commits() {
		rows := map[int]int{}
		for _, c := range commit {
			rows[c.Txn]++
		}
		if counts := slices.Compact(slices.Collect(maps.Values(rows))); !slices.Equal(counts, []int{size}) {
			t.Fatalf("a commit has these numbers of rows of its transactions: %v", rows)
		}
	}
	if len(copied.Rows()) != txns*size || log.Unreleased() != 0 {
		t.Errorf("%d rows of %d were copied, and %d not released", len(copied.Rows()), txns*size, log.Unreleased())
	}
}

func TestBoundedSourcesFinishAsTheyDoEmbedded(t *testing.T) {
	r := newRig(t)
	windows := func() *millrace.Topology {
		t := millrace.NewTopology()
		counts, late := millrace.CountWindows(amounts(millrace.Read(t, debits)), millrace.Tumbling{Size: 10 * time.Millisecond}, millrace.WindowStore[string, int64]{Name: "counts"})
		asChanges(named(counts).Merge(late)).Write(totals)
		return t
	}
	// The second partition is far behind the first, and only its own disorder makes a record late.
	shards := new(bindingtest.Shards)
	for name, times := range map[string][]int64{"a": {1, 500, 501}, "b": {2, 15, 3, 16}} {
		for _, at := range times {
			shards.Add(name, change{Key: "k", At: at, N: at})
		}
		shards.End(name, "")
	}
	var traps trap
	to, cfg := &bindingtest.Sink{Hook: traps.hook}, r.config()
	cfg.Bounded, cfg.Partitions = true, 1
	bindings := []kafka.Binding{kafka.From(debits, struct{ connector.Source[change] }{shards}), kafka.To(totals, to.KeepingBack())}

	traps.at("Commit", inject)
	r.start(windows(), cfg, bindings...).fails("injected")
	for range 2 {
		i := r.start(windows(), cfg, bindings...)
		if r.Must(i.wait()); !i.Stats().Finished {
			t.Fatal("it has not finished")
		}
		r.expectRows(to, "k=3", "k@0=2", "k@10=2", "k@500=2")
	}

	embedded := new(bindingtest.Sink)
	app, err := local.New(windows(), local.Config{StateDir: t.TempDir()}, bindings[0], kafka.To(totals, embedded))
	r.Must(err)
	r.Must(app.Run(t.Context()))
	r.expectRows(embedded, "k=3", "k@0=2", "k@10=2", "k@500=2")
}

func TestSavepointsTakePositionsBetweenTheRuntimes(t *testing.T) {
	r := newRig(t)
	shards, to, sent := &bindingtest.Shards{Every: 20 * time.Millisecond, Latest: true}, new(bindingtest.Sink), 0
	bindings := []kafka.Binding{kafka.From(debits, shards), kafka.To(totals, to.KeepingBack())}
	send := func(shard string) {
		shards.Add(shard, change{Key: "x", N: 1}, change{Key: "y", N: 1})
		sent += 2
	}
	acknowledged := func(shard string, n int) {
		r.Await("an acknowledgement", func() bool { return shards.Acknowledged(shard) == n })
	}
	shards.Add("a", change{Key: "old", N: 1})
	cfg := r.config()
	cfg.Partitions = 2
	first := r.start(totalsOfDebits(), cfg, bindings...)
	first.awaitActive(3)
	send("a")
	send("b")
	acknowledged("a", 3)
	acknowledged("b", 2)
	early, there := t.TempDir(), t.TempDir()
	r.Must(first.Savepoint(t.Context(), early))
	r.expectCounting(to, sent)
	shards.End("a", "")
	send("b")
	acknowledged("b", 4)
	shards.Delete("a")
	r.Must(first.StopWithSavepoint(t.Context(), there))
	r.Must(first.wait())
	r.expectCounting(to, sent)

	send("b")
	app, err := local.New(totalsOfDebits(), local.Config{StateDir: t.TempDir(), FromSavepoint: there, DropUnclaimedState: true, Logger: slog.New(slog.DiscardHandler)}, bindings...)
	r.Must(err)
	result, back := make(chan error, 1), t.TempDir()
	go func() { result <- app.Run(t.Context()) }()
	acknowledged("b", 6)
	r.Must(errors.Join(app.StopWithSavepoint(t.Context(), back), <-result))
	r.expectCounting(to, sent)

	cfg = r.config()
	cfg.Application, cfg.FromSavepoint, cfg.Partitions = r.Name("early"), early, 1
	r.start(totalsOfDebits(), cfg, bindings...).fails(`input "debits"`, connector.ErrInputChanged.Error())

	send("b")
	send("c")
	cfg.Application, cfg.FromSavepoint, cfg.StateDir = r.Name("back"), back, t.TempDir()
	last := r.start(totalsOfDebits(), cfg, bindings...)
	acknowledged("b", 8)
	acknowledged("c", 2)
	last.awaitActive(2)
	all := job.Consistency{AtLeast: []job.Position{{Topic: "debits", Partition: "b", Offset: 8}, {Topic: "debits", Partition: "c", Offset: 2}}}
	_, err = job.HostOf(last.App).Query(t.Context(), job.TaskID{Stage: 1}, all, func(*task.Task) {})
	r.Must(err)
	last.stop()
	r.expectCounting(to, sent)
}

func TestAKafkaStreamJoinsABoundTable(t *testing.T) {
	r := newRig(t)
	in, out, log := r.topic("in", 2), r.topic("out", 1), new(bindingtest.Log)
	for at := int64(10); at <= 30; at += 10 {
		log.Commit(change{Partition: "credits", Key: "a", At: at, N: at}, change{Partition: "credits", Key: "b", At: at, N: at + 1})
	}
	r.send(in, event{"a", 1, 5}, event{"a", 1, 10}, event{"b", 1, 19}, event{"a", 1, 25}, event{"b", 1, 40})
	topology, cfg := millrace.NewTopology(), r.config()
	millrace.JoinTable(millrace.Read(topology, in), millrace.ReadTable(topology, credits, millrace.Store[string, change]{Name: "credits"}),
		func(_ string, _ int64, row change) int64 { return row.N }).Write(out)
	cfg.Partitions = 1
	i := r.start(topology, cfg, kafka.From(credits, log.Connect().Source("credits")))
	r.awaitLines(out, "a=10", "a=20", "b=11", "b=31")
	r.Must(i.StopWithSavepoint(t.Context(), t.TempDir()))
	r.Must(i.wait())
}

func TestABoundGlobalTable(t *testing.T) {
	r := newRig(t)
	in, out := r.topic("in", 2), r.topic("out", 1)
	joining := func() *millrace.Topology {
		t := millrace.NewTopology()
		millrace.JoinGlobal(millrace.Read(t, in), millrace.ReadGlobalTable(t, credits, millrace.Store[string, change]{Name: "credits"}),
			func(string, int64) string { return "rate" }, func(_ string, n int64, row change) int64 { return n * row.N }).Write(out)
		return t
	}
	r.sendTo(in, 0, event{"a", 1, 0})
	r.sendTo(in, 1, event{"b", 2, 0})
	r.start(joining(), r.config(), kafka.From(credits, new(bindingtest.Shards))).fails("only one reader", "ReadTable")
	r.start(joining(), r.config(), kafka.From(credits, local.SliceSource([]change{{Key: "rate", N: 7}})))
	r.awaitLines(out, "a=7", "b=14")
}

func TestAServerThatIsDownIsWaitedFor(t *testing.T) {
	r := newRig(t)
	log, to, cfg, topology := new(bindingtest.Log), new(bindingtest.Sink), r.config(), millrace.NewTopology()
	millrace.Read(topology, debits).Write(totals)
	cfg.TransactionTimeout = time.Second
	i := r.start(topology, cfg, kafka.From(debits, log.Connect().Source("debits")), kafka.To(totals, to))
	log.Commit(change{Partition: "debits", Key: "k", N: 1})
	r.awaitSink(to, 1)

	to.SetDown(true)
	log.Commit(change{Partition: "debits", Key: "k", N: 2})
	r.Await("an outage that outlasts the watchdog's patience", func() bool {
		outages := job.HostOf(i.App).Report().Outages
		return i.over() || len(outages) == 1 && time.Since(outages[0].Since) > cfg.TransactionTimeout*7/4
	})
	if !slices.Contains(r.Members(cfg.Application), i.id()) || !strings.Contains(i.Status().String(), "the warehouse has been unavailable") {
		t.Errorf("the members are %q, and the status is %v", r.Members(cfg.Application), i.Status())
	}
	to.SetDown(false)
	r.awaitSink(to, 2)

	log.SetDown(true)
	r.Await("the source's outage", func() bool { return len(i.Status().Outages) == 1 })
	i.stop()
	r.expectCounting(to, 2)
}

func TestEditsAndAResetWithBindings(t *testing.T) {
	r := newRig(t)
	var traps trap
	shards, summed, copied, cfg := new(bindingtest.Shards), &bindingtest.Sink{Hook: traps.hook}, new(bindingtest.Sink), r.config()
	cfg.Partitions = 1
	build := func(more func(millrace.Stream[string, change], millrace.Table[string, int64])) *millrace.Topology {
		t := millrace.NewTopology()
		s := millrace.Read(t, debits)
		sums := millrace.Reduce(amounts(s), store{Name: "sums", NoCache: true}, add)
		asChanges(sums.Updates()).Write(totals)
		more(s, sums)
		return t
	}
	plain := func(millrace.Stream[string, change], millrace.Table[string, int64]) {}
	bindings := []kafka.Binding{kafka.From(debits, shards), kafka.To(totals, summed)}
	shards.Add("a", change{Key: "k", N: 1})
	traps.at("Commit", inject)
	r.start(build(plain), cfg, bindings...).fails("injected")

	r.start(build(func(s millrace.Stream[string, change], _ millrace.Table[string, int64]) {
		millrace.Count(s, store{Name: "counts"})
	}), cfg, bindings...).fails(`"counts"`, "debits")
	if r.Fake != nil { // A real cluster is shared, and the name is not this test's own.
		_, err := r.Admin.CreateTopic(t.Context(), 1, 1, nil, debits.Name)
		r.Must(err)
		r.start(build(plain), cfg, bindings[1]).fails("was bound to a source", "savepoint")
	}

	// The old task's receipts are recovered, and a new sink is filled from the table.
	copying := func(_ millrace.Stream[string, change], sums millrace.Table[string, int64]) {
		millrace.MapTable(sums, func(key string, n int64) change { return change{Key: key, N: n} }).Write(copies)
	}
	bindings = append(bindings, kafka.To(copies, copied))
	i := r.start(build(copying), cfg, bindings...)
	r.awaitSink(copied, 1)
	i.awaitActive(2)
	r.expectCounting(summed, 1)
	traps.at("Commit", inject)
	shards.Add("a", change{Key: "k", N: 1})
	i.fails("injected")

	deleted, err := kafka.Reset(t.Context(), cfg, kafka.ResetOptions{Confirm: true}, bindings...)
	r.Must(err)
	r.expectCounting(summed, 2)
	r.expectCounting(copied, 2)
	if !slices.Contains(deleted, "topic "+cfg.Application+"-debits-source") || summed.Staged()+copied.Staged() > 0 {
		t.Errorf("it deleted %q, and left %d and %d rows staged", deleted, summed.Staged(), copied.Staged())
	}
}

func TestBindingsAreCheckedTogether(t *testing.T) {
	t.Parallel()
	cfg := kafka.Config{Brokers: []string{"localhost:1"}, Application: "app", StateDir: "unused", ResumeAt: map[string]millrace.Resume{"debits": millrace.FromEnd}}
	_, err := kafka.New(totalsOfDebits(), cfg, kafka.From(debits, new(local.Inbox[change])), kafka.To(copies, new(bindingtest.Sink)))
	for _, words := range []string{"Inbox", "leave it out of ResumeAt", `does not write a topic "copies"`} {
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}
