package query_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/local"
	"github.com/millrace-streams/millrace/query"
)

// A cluster is instances that share out the three partitions of a real job. A
// standby is another job, which can be left behind.
type cluster struct {
	live, behind *rig
	members      []*member
	servers      []*query.Server

	mu       sync.Mutex
	active   [3]int // by partition: a member, or -1
	standby  [3]int
	believed [3]int // what Assignment says
	gone     [3]chan struct{}
}

type member struct {
	job.Access
	job.Host
	c     *cluster
	index int
	url   string

	application string
	deadline    time.Time // of its last Query
}

const token = "s3cret"

func newCluster(t *testing.T, cfg query.Config) *cluster {
	c := &cluster{
		live: newRig(t, local.Config{}, asTable), behind: newRig(t, local.Config{}, asTable),
		active: [3]int{0, 1, 2}, believed: [3]int{0, 1, 2}, standby: [3]int{1, 2, 0},
	}
	for i := range 3 {
		m := &member{Host: job.HostOf(c.live), c: c, index: i, application: "shop"}
		m.Access, c.gone[i] = job.NewAccess(m), make(chan struct{})
		c.members = append(c.members, m)
	}
	cfg.Token = token
	for _, m := range c.members {
		c.servers = append(c.servers, serve(t, m, cfg))
	}
	return c
}

// fill gives n keys their numbers, and the standbys their negatives.
func (c *cluster) fill(n int64) map[string]int64 {
	model := map[string]int64{}
	var right, old []record
	for i := range n {
		key := fmt.Sprint("key ", i)
		model[key], right, old = i, append(right, put(key, i, 1)), append(old, put(key, -i, 1))
	}
	for r, records := range map[*rig][]record{c.live: right, c.behind: old} {
		must(query.KeyValue(r, table).With(r.send(records...)).Get(r.t.Context(), ""))
	}
	return model
}

func (c *cluster) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) move(partition, to int) {
	c.change(func() {
		close(c.gone[partition])
		c.active[partition], c.gone[partition] = to, make(chan struct{})
	})
}

func (m *member) Advertise(url string) { m.c.change(func() { m.url = url }) }

func (m *member) Assignment() (job.Assignment, error) {
	assignment := job.Assignment{Application: m.application, Tasks: []int{1, 3}}
	m.c.change(func() {
		for i, other := range m.c.members {
			in := job.Instance{ID: fmt.Sprint("member-", i), URL: other.url, Self: other == m}
			for p := range 3 {
				if id := (job.TaskID{Stage: 1, Partition: p}); m.c.believed[p] == i {
					in.Active = append(in.Active, id)
				} else if m.c.standby[p] == i {
					in.Standby = append(in.Standby, id)
				}
			}
			assignment.Instances = append(assignment.Instances, in)
		}
	})
	return assignment, nil
}

func (m *member) Query(ctx context.Context, id job.TaskID, want job.Consistency, read func(*task.Task)) (stamp job.Stamp, err error) {
	var active, standby int
	var gone chan struct{}
	m.c.change(func() {
		active, standby, gone = m.c.active[id.Partition], m.c.standby[id.Partition], m.c.gone[id.Partition]
		m.deadline, _ = ctx.Deadline()
	})
	switch {
	case active == m.index:
		// Only the last call may count.
		if _, err := job.HostOf(m.c.live).Query(ctx, id, want, read); err != nil {
			return stamp, err
		}
		stamp, err = job.HostOf(m.c.live).Query(ctx, id, want, read)
	case standby == m.index && want.Stale:
		stamp, err = job.HostOf(m.c.behind).Query(ctx, id, job.Consistency{}, read)
		stamp.Stale, stamp.Lag = true, 42
	default:
		err = job.ErrUnavailable
	}
	stamp.Gone = gone
	return stamp, err
}

func (c *cluster) client(t *testing.T) *query.Client {
	return clientOf(t, query.ClientConfig{URLs: []string{c.servers[0].URL(), c.servers[1].URL(), c.servers[2].URL()}, Token: token})
}

// keyIn returns a key of a partition, other than the one whose number is zero.
func (c *cluster) keyIn(partition int) string {
	for i := 1; ; i++ {
		if key := fmt.Sprint("key ", i); must(query.KeyValue(c.live, table).Owner(c.live.t.Context(), key)).Partition == partition {
			return key
		}
	}
}

func TestAnyInstanceAnswersForAll(t *testing.T) {
	c, ctx := newCluster(t, query.Config{}), t.Context()
	model := c.fill(500)
	for _, from := range []query.App{c.members[0], c.members[2], c.client(t)} {
		reader := query.KeyValue(from, table)
		for _, keys := range []millrace.Range[string]{everything, millrace.Prefix("key 2").Reversed()} {
			expect(t, "scan", texts(reader.Scan(ctx, keys), -1, rowText), modelRows(model, keys))
		}
		n, _, err := reader.Count(ctx, everything)
		expect(t, "count", must(n, err), 500)
		owner := must(reader.Owner(ctx, c.keyIn(1)))
		expect(t, "owner", []any{owner.Active.URL, owner.Standbys[0].ID}, []any{c.servers[1].URL(), "member-2"})
		second := must(query.Instances(ctx, from))[1]
		expect(t, "instance", []any{second.ID, second.Active, second.Standby}, "[member-1 map[table:[1]] map[table:[0]]]")
	}
}

func TestLocalScanKeepsToThePartitionsThatItBeganWith(t *testing.T) {
	c := newCluster(t, query.Config{})
	c.fill(600)
	var want, got []string
	for _, row := range must(collect(query.KeyValue(c.live, table).Scan(t.Context(), everything))) {
		if row.Partition == 1 {
			want = append(want, row.Key)
		}
	}
	for row, err := range query.KeyValue(c.members[1], table).With(query.Options{Local: true}).Scan(t.Context(), everything) {
		if got = append(got, must(row, err).Key); len(got) == 1 {
			c.change(func() { c.active, c.believed = [3]int{1, 0, 2}, [3]int{1, 0, 2} })
		}
	}
	expect(t, "keys", got, want)
}

func TestLostInstanceGivesAnErrorOrAStaleAnswer(t *testing.T) {
	c, ctx := newCluster(t, query.Config{RetryFor: time.Millisecond}), t.Context()
	model, key := c.fill(50), c.keyIn(0)
	strict := query.KeyValue(c.members[2], table)
	lenient := strict.With(query.Options{Stale: true})
	got := must(lenient.Get(ctx, key))
	expect(t, "while the active task is there", []any{got.Value, got.Stale}, []any{model[key], false})

	check(c.servers[0].Close())
	_, err := strict.Get(ctx, key)
	expectError(t, "get", err, query.ErrUnavailable)
	_, err = collect(strict.Scan(ctx, everything))
	expectError(t, "scan", err, query.ErrUnavailable)
	_, _, err = strict.Count(ctx, everything)
	expectError(t, "count", err, query.ErrUnavailable)
	_, err = strict.Watch(ctx, everything)
	expectError(t, "watch", err, query.ErrUnavailable)

	// The client's first URL is that of the lost instance.
	got = must(query.KeyValue(c.client(t), table).With(query.Options{Stale: true}).Get(ctx, key))
	expect(t, "from the standby", []any{got.Value, got.Stale, got.Lag}, []any{-model[key], true, 42})
	rows := must(collect(lenient.Scan(ctx, everything)))
	expect(t, "a stale scan", []any{len(rows), rows[0].Stale}, "[50 true]")
}

func TestQueriesWhilePartitionsMove(t *testing.T) {
	c := newCluster(t, query.Config{RetryFor: 20 * time.Millisecond})
	model := c.fill(200)
	want := modelRows(model, everything)
	ctx, stop := context.WithCancel(t.Context())
	var mover, askers sync.WaitGroup
	mover.Go(func() {
		for random := rand.New(rand.NewPCG(5, 6)); ctx.Err() == nil; {
			p, to := random.IntN(3), random.IntN(3)
			for _, step := range []func(){
				func() { c.move(p, -1) }, func() { c.change(func() { c.believed[p] = to }) }, func() { c.move(p, to) },
			} {
				step()
				time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
			}
		}
	})
	for i, m := range c.members {
		askers.Go(func() {
			reader := query.KeyValue(m, table).With(query.Options{Stale: i == 0})
			for answered := 0; answered < 100; {
				key := fmt.Sprint("key ", answered)
				got, err := reader.Get(ctx, key)
				if err == nil && got.Value != millrace.Some(model[key]) && (!got.Stale || got.Value != millrace.Some(-model[key])) {
					t.Errorf("%s is %+v", key, got)
				}
				if err == nil && answered%10 == 0 && i > 0 {
					var rows []query.Row[string, int64]
					if rows, err = collect(reader.Scan(ctx, everything)); err == nil && !slices.EqualFunc(rows, want, func(r query.Row[string, int64], w string) bool { return rowText(r) == w }) {
						t.Errorf("a scan has given %d rows and no error", len(rows))
					}
				}
				if err == nil {
					answered++
				} else if !errors.Is(err, query.ErrUnavailable) {
					t.Error(err)
					return
				}
			}
		})
	}
	askers.Wait()
	stop()
	mover.Wait()
}

func TestWatchSpansInstancesAndEndsWhenAPartitionMoves(t *testing.T) {
	c := newCluster(t, query.Config{})
	c.fill(1)
	changes := must(query.KeyValue(c.members[0], table).Watch(t.Context(), everything))
	c.live.send(put(c.keyIn(0), 1, 1), put(c.keyIn(1), 2, 1), put(c.keyIn(2), 4, 1))
	var sum int64
	for change, err := range changes {
		if err != nil {
			expectError(t, "the end", err, query.ErrUnavailable)
		} else if sum += change.Value.Value; sum == 7 {
			c.move(2, 1)
		}
	}
	expect(t, "the sum of the changes", sum, 7)
}

func TestInstancesAuthenticateEachOther(t *testing.T) {
	c := newCluster(t, query.Config{})
	c.fill(10)
	serve(t, c.members[1], query.Config{Token: "another"})
	_, err := query.KeyValue(c.members[0], table).Get(t.Context(), c.keyIn(1))
	if err == nil || !strings.Contains(err.Error(), "same Token") || strings.Contains(err.Error(), token) {
		t.Errorf("got the error %v", err)
	}
}

// On two machines, the default address is the same for both.
func TestAnAddressThatLeadsBackIsNamed(t *testing.T) {
	c := newCluster(t, query.Config{RetryFor: time.Millisecond})
	c.fill(10)
	c.members[1].Advertise(c.servers[0].URL())
	reader := query.KeyValue(c.members[0], table)
	_, getErr := reader.Get(t.Context(), c.keyIn(1))
	_, watchErr := reader.Watch(t.Context(), everything)
	for _, err := range []error{getErr, watchErr} {
		if !errors.Is(err, query.ErrUnavailable) || !strings.Contains(err.Error(), "this one's address") {
			t.Errorf("got the error %v", err)
		}
	}
}

// The other server has the same stores, partitions and token, and would say
// that the key has no value.
func TestAnAddressThatHasPassedToAnotherIsRefused(t *testing.T) {
	c, other := newCluster(t, query.Config{RetryFor: time.Millisecond}), newCluster(t, query.Config{})
	c.fill(10)
	other.members[1].application = "billing"
	for member, want := range map[int]string{1: `instance member-1 of "billing"`, 2: `instance member-2 of "shop"`} {
		other.move(1, member)
		c.members[1].Advertise(other.servers[member].URL())
		reader := query.KeyValue(c.members[0], table)
		_, getErr := reader.Get(t.Context(), c.keyIn(1))
		_, watchErr := reader.Watch(t.Context(), everything)
		for _, err := range []error{getErr, watchErr} {
			if !errors.Is(err, query.ErrUnavailable) || !strings.Contains(err.Error(), "leads to "+want) {
				t.Errorf("got the error %v, want one that names %s", err, want)
			}
		}
	}
}

func TestAWaitForAPositionIsNotCutShortForAStandby(t *testing.T) {
	c := newCluster(t, query.Config{RetryFor: time.Millisecond})
	model, key, owner := c.fill(10), c.keyIn(0), c.members[0]
	waiting := query.Options{Stale: true, AtLeast: c.live.sent}
	hasAllTheTime := func(o query.Options) (all bool) {
		expect(t, "the value", must(query.KeyValue(owner, table).With(o).Get(t.Context(), key)).Value, model[key])
		c.change(func() { all = time.Until(owner.deadline) > patience/2 })
		return all
	}
	expect(t, "if a standby could answer", hasAllTheTime(query.Options{Stale: true}), false)
	expect(t, "if it waits", hasAllTheTime(waiting), true)

	c.move(0, -1)
	_, err := query.KeyValue(c.members[2], table).With(waiting).Get(t.Context(), key)
	expectError(t, "with only a standby", err, query.ErrUnavailable)
}
