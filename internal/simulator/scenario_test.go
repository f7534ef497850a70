package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/simulator/model"
)

// Keys and values have one type, since each further one is slow to compile.
type (
	stream = millrace.Stream[int64, int64]
	table  = millrace.Table[int64, int64]
	topic  = millrace.Topic[int64, int64]
)

// A scenario is a topology, its input, and what it must write. Each operator is
// added to the topology and to the model together, so that the next can be
// chosen to suit the data.
type scenario struct {
	dice
	topology *millrace.Topology
	inputs   map[string][]*model.Partition

	// The shape of the input.
	keys, records, start, span int64

	streams   []*flow
	tables    []*rows
	versioned []*versions

	outputs []expectation
	story   []string
	used    tally
}

// A flow is a stream and the records that it must have.
type flow struct {
	name   string
	stream stream
	want   []model.Record
	from   []*flow // itself and all upstream
	depth  int     // the most operators with state on a path to it
	window bool    // there is one upstream

	// settled is a time that its watermark reaches without the input ending.
	settled int64
}

// An expectation is what one topic must get: exactly these records, or, for a
// table, updates that leave these rows.
type expectation struct {
	topic   string
	records []model.Record
	rows    map[model.Cell]int64
	settled int64 // the records before it do not wait for the input to end
}

// maxRecords keeps joins and overlapping windows from multiplying without end.
const maxRecords = 6000

func newScenario(d dice, used tally) *scenario {
	s := &scenario{
		dice: d, used: used, topology: millrace.NewTopology(), inputs: map[string][]*model.Partition{},
		keys: oneOf[int64](d, 1, 3, 8, 40), records: oneOf[int64](d, 4, 30, 60, 120), start: oneOf[int64](d, -70, 0, 1_700_000_000_000),
	}
	if d.oneIn(50) {
		s.keys, s.records = 200, 2500 // enough to fill batches
	}
	s.span = 1 + s.records*d.between(1, 12)/oneOf[int64](d, 2, 8)
	for range d.between(1, 3) {
		s.read()
	}
	operators := []func(){
		s.sequence, s.sequence, s.sequence,
		s.branch, s.flatMap, s.rekey, s.merge, s.aggregate, s.groupBy,
		s.summarize, s.newerWindow, s.newerWindow,
		s.window, s.window, s.window, s.window, s.joinTable, s.joinTable, s.joinStreams, s.joinStreams, s.timers,
	}
	for range d.between(1, 9) {
		oneOf(d, operators...)()
	}
	return s
}

// name returns a new name for an operator, and adds it to the story of the run.
func (s *scenario) name(format string, args ...any) string {
	name := fmt.Sprintf("n%d", len(s.story))
	s.story = append(s.story, name+" = "+fmt.Sprintf(format, args...))
	return name
}

// count notes that something was exercised, unless no record came of it.
func (s *scenario) count(records int, features ...string) {
	for _, feature := range features {
		if records > 0 {
			s.used.add(feature)
		}
	}
}

// pick returns a stream to build on. It favours the newest, which makes chains.
func (s *scenario) pick() *flow {
	if s.oneIn(2) {
		return s.streams[len(s.streams)-1]
	}
	return oneOf(s.dice, s.streams...)
}

// add writes a stream to a topic of its own, and offers it to later operators.
// lag bounds how far its operator trails its inputs, and is zero if that has no state.
func (s *scenario) add(name string, st stream, want []model.Record, lag int64, inputs ...*flow) *flow {
	f := &flow{name: name, stream: st, want: want, settled: s.settled(name)}
	for _, in := range inputs {
		f.from, f.window = append(f.from, in.from...), f.window || in.window
		f.depth, f.settled = max(f.depth, in.depth+int(min(lag, 1))), min(f.settled, max(in.settled, model.None+lag)-lag)
	}
	f.from = append(f.from, f)
	if len(inputs) == 2 && slices.ContainsFunc(inputs[0].from, func(up *flow) bool { return slices.Contains(inputs[1].from, up) }) {
		s.count(len(want), "diamond")
	}
	if f.depth >= 3 {
		s.count(len(want), "chain of three stores")
	}
	st.Write(topic{Name: name + "-out"})
	s.outputs = append(s.outputs, expectation{topic: name + "-out", records: want, settled: f.settled})
	if len(s.streams) == 0 || len(want) > 0 && len(want) <= maxRecords {
		s.streams = append(s.streams, f)
	}
	return f
}

// settled returns the lowest watermark of a topic's partitions once all is read.
func (s *scenario) settled(topic string) int64 {
	lowest := int64(math.MaxInt64)
	for _, p := range s.inputs[topic] {
		lowest = min(lowest, p.Watermark())
	}
	return lowest
}

func (s *scenario) read() {
	t, records := s.input(false)
	s.add(t.Name, millrace.Read(s.topology, t), records, 0)
}

// input makes a topic and its records. Those of a table include tombstones, and
// are neither late nor two for a key at one time, which no replay need agree on.
func (s *scenario) input(isTable bool) (t topic, all []model.Record) {
	var rule model.Partition
	kind := oneOf(s.dice, "fixed watermark", "in-order watermark", "adaptive watermark")
	switch kind {
	case "fixed watermark":
		rule.Delay = s.between(0, 20)
		t.Watermark = millrace.MaxDelay(millis(rule.Delay))
	case "in-order watermark":
		t.Watermark = millrace.InOrder()
	default:
		rule.Delay, rule.OnTime = s.between(1, 30), oneOf(s.dice, 0.5, 0.75, 0.875)
		t.Watermark = millrace.AdaptiveDelay(rule.OnTime, millis(rule.Delay))
	}
	partitions, disorder := s.between(1, 3), oneOf[int64](s.dice, 0, 4, 15, 40)
	t.Name = s.name("read %d partitions, %s (delay %d, on time %v), table %v", partitions, kind, rule.Delay, rule.OnTime, isTable)
	taken := map[[2]int64]bool{}
	for range partitions {
		p := rule
		n, start := s.between(0, 2*s.records/partitions), s.start+oneOf(s.dice, 0, 0, s.span/2)
		n = min(n, 3000) // an adaptive watermark starts to forget soon after
		for i := range n {
			r := model.Record{Key: s.Int64N(s.keys), Value: s.Int64(), Time: start + i*s.span/n - s.between(0, disorder)*s.between(0, 1)}
			if isTable {
				r.Time, r.Deleted = max(r.Time, p.Watermark()), s.oneIn(6)
				for taken[[2]int64{r.Key, r.Time}] {
					r.Time++
				}
				taken[[2]int64{r.Key, r.Time}] = true
			}
			p.Append(r)
		}
		s.inputs[t.Name], all = append(s.inputs[t.Name], &p), append(all, p.Records...)
	}
	s.count(len(all), kind)
	return t, all
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// dice are the only source of chance in a run.
type dice struct{ *rand.Rand }

func newDice(seed, use uint64) dice { return dice{rand.New(rand.NewPCG(seed, use))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both bounds.
func (d dice) between(low, high int64) int64 { return low + d.Int64N(high-low+1) }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
