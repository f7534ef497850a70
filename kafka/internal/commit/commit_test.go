package commit

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/group"
)

var (
	input    = admin.TopicPartition{Topic: "input"}
	start    = time.Unix(1000, 0)
	errBroke = errors.New("broke")
)

func at(offset int64, token string) Offsets { return Offsets{input: {Offset: offset, Token: token}} }

func TestTheStepsOfACommit(t *testing.T) {
	type turn struct {
		step   Step
		result Result
	}
	var (
		prepare = turn{Prepare, Result{Wrote: true, Offsets: at(9, "new")}}
		flush   = turn{step: Flush}
		steady  = turn{ReadAssignment, Result{Assignment: new(group.Assignment)}}
		missed  = turn{ReadAssignment, Result{Assignment: &group.Assignment{Missed: 1}}}
		add     = turn{step: AddOffsets}
		refused = turn{AddOffsets, Result{Err: group.ErrRebalancing}}
		end     = turn{step: End}
	)
	for name, test := range map[string]struct {
		fence Fence
		turns []turn
		want  error
	}{
		"nothing has changed":            {turns: []turn{{step: Prepare}}},
		"no offsets":                     {turns: []turn{{Prepare, Result{Wrote: true}}, flush, end}},
		"steady":                         {turns: []turn{prepare, flush, steady, add, end}},
		"a rebalance":                    {turns: []turn{prepare, flush, steady, refused, {step: AwaitRebalance}, steady, add, end}},
		"a rebalance that never ends":    {turns: []turn{prepare, flush, steady, refused, {AwaitRebalance, Result{Err: group.ErrRebalancing}}}, want: group.ErrRebalancing},
		"a missed generation":            {turns: []turn{prepare, flush, missed, {FetchOffsets, Result{Offsets: at(5, "own")}}, refused, {step: AwaitRebalance}, missed, add, end}},
		"a rival at the same offset":     {turns: []turn{prepare, flush, missed, {FetchOffsets, Result{Offsets: at(5, "rival")}}}, want: group.ErrLost},
		"a lost record":                  {turns: []turn{prepare, {Flush, Result{Err: errBroke}}}, want: errBroke},
		"an unknown outcome":             {turns: []turn{prepare, flush, steady, add, {End, Result{Err: errBroke}}}, want: errBroke},
		"the sole owner":                 {fence: SoleOwner(0), turns: []turn{flush, steady, add, end}},
		"an owner that has been missing": {fence: SoleOwner(0), turns: []turn{flush, steady, refused, {step: AwaitRebalance}, missed}, want: group.ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(time.Second)
			p.Own(input, at(5, "own")[input])
			step := p.Begin(start)
			if test.fence != nil {
				step = p.BeginFenced(admin.TopicPartition{Topic: "progress"}, test.fence)
			}
			for i, turn := range test.turns {
				if step != turn.step {
					t.Fatalf("step %d is %v, want %v", i, step, turn.step)
				}
				step = p.Advance(turn.result)
			}
			last, again := Done, Prepare
			if test.want != nil {
				last, again = Abort, Abort
			}
			if step != last || !errors.Is(p.Err(), test.want) || p.Begin(start) != again {
				t.Errorf("it ends with %v, %v; want %v, %v, and then %v", step, p.Err(), last, test.want, again)
			}
		})
	}
}

func TestWhenACommitIsDue(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		work       Work
		took, want time.Duration
	}{
		{Work{Dirty: true}, 10 * ms, 100 * ms},
		{Work{Dirty: true}, 80 * ms, 160 * ms},
		{Work{Ran: true, Dirty: true}, 500 * ms, 600 * ms},
		{Work{Ran: true}, 10 * ms, time.Second},
	} {
		p := New(100 * ms)
		for step := p.Begin(start); step != Done; {
			step = p.Advance(Result{Wrote: true, Now: start.Add(test.took)})
		}
		if due, ok := p.Due(test.work); !ok || due.Sub(start) != test.want {
			t.Errorf("%+v: it is due after %v, %v", test, due.Sub(start), ok)
		}
		if _, ok := p.Due(Work{}); ok {
			t.Error("it is due with no work")
		}
	}
}

// One task moves to a rival and back at any step of a commit. Whatever the order,
// each commit has to start from the offset at which the one before it ended.
func TestNoInputIsCommittedTwice(t *testing.T) {
	var commits, fenced int
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			p          *Protocol
			step       = Abort
			latest     group.Assignment
			stable     = at(0, "")
			open       Offsets // which hold up the rival, as it waits for stable ones
			from, upTo int64
		)
		for tick := range 300 {
			token := strconv.Itoa(tick)
			switch random.IntN(12) {
			case 0:
				latest.Generation++
			case 1:
				latest.Generation, latest.Missed = latest.Generation+2, latest.Missed+1
				if open == nil && random.IntN(2) == 0 {
					stable = at(stable[input].Offset+1, token)
				}
			}
			var r Result
			switch step {
			case Abort:
				p, open, from = New(0), nil, stable[input].Offset
				if err := p.Verify(&latest, nil); err != nil {
					t.Fatal(err)
				}
				p.Own(input, stable[input])
				fallthrough
			case Done:
				step = p.Begin(start)
				continue
			case Prepare:
				upTo = from + 10
				r.Wrote, r.Offsets = true, at(upTo, token)
			case ReadAssignment:
				r.Assignment = new(latest)
			case FetchOffsets:
				r.Offsets = stable
			case AddOffsets:
				if as, offsets := p.Pending(); as.Generation == latest.Generation {
					open = offsets
				} else {
					r.Err = group.ErrRebalancing
				}
			case End:
				if from != stable[input].Offset {
					t.Fatalf("seed %d: it commits offsets %d to %d, and the group is at %d", seed, from, upTo, stable[input].Offset)
				}
				stable, open, from = open, nil, upTo
				commits++
			}
			if step = p.Advance(r); step == Abort {
				if fenced++; from == stable[input].Offset {
					t.Fatalf("seed %d: it aborts though no rival has committed: %v", seed, p.Err())
				}
			}
		}
	}
	if commits == 0 || fenced == 0 {
		t.Errorf("%d commits and %d aborts leave a path untried", commits, fenced)
	}
}
