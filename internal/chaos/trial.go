package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// patience is how long the application may fail to make progress.
const patience = 90 * time.Second

// A trial is one run. Its first failure ends ctx, after which nothing waits.
type trial struct {
	settings
	ctx         context.Context
	fail        context.CancelCauseFunc
	application string
	dir         string
	began       time.Time

	load       *load
	witness    *witness
	instances  []*instance
	restarting sync.WaitGroup

	random      *rand.Rand
	dealt       int
	overlapping bool
}

// runTrial returns a verdict only if it came as far as one.
func runTrial(ctx context.Context, s settings, dir string) (_ *verdict, err error) {
	t := &trial{settings: s, dir: dir, began: time.Now(), random: rand.New(rand.NewPCG(s.seed, 0))}
	t.application = fmt.Sprint("chaos-", t.began.UnixMilli())
	if t.load, err = newLoad(ctx, s.brokers, t.application, s.seed); err != nil {
		return nil, err
	}
	defer t.load.client.Close()
	if t.witness, err = newWitness(s.brokers, t.application); err != nil {
		return nil, err
	}
	defer t.witness.client.Close()

	var watching, loading sync.WaitGroup
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer func() {
		t.fail(nil)
		for _, i := range t.instances {
			i.dump()
		}
		t.restarting.Wait()
		watching.Wait()
	}()
	if !t.await(func() bool { return t.load.settled(t.ctx) }) {
		return nil, cmp.Or(context.Cause(t.ctx), fmt.Errorf("the brokers did not all list the new topics within %v", patience))
	}
	enough := make(chan struct{})
	watching.Go(func() { t.must(t.witness.run(t.ctx)) })
	loading.Go(func() { t.must(t.load.run(t.ctx, enough)) })
	for number := range 3 {
		t.start(number + 1)
	}
	t.inject()
	close(enough)
	loading.Wait()
	return t.judge()
}

// judge waits for the last results, and stops the instances before it counts, so
// that nothing can follow what it has checked.
func (t *trial) judge() (*verdict, error) {
	// If this times out, the verdict says what is missing.
	t.await(func() bool { return t.witness.caughtUp(t.ctx) && check(t.witness.seen()).lost == 0 })
	for _, i := range t.instances {
		i.stop(t.ctx)
	}
	if !t.await(func() bool { return t.witness.caughtUp(t.ctx) }) {
		t.fail(fmt.Errorf("the output could not be read to its end within %v of the last stop", patience))
	}
	if t.ctx.Err() != nil {
		return nil, context.Cause(t.ctx)
	}
	h := t.witness.seen()
	if sent := t.load.last.Load(); int64(len(h[payments])) != sent {
		return nil, fmt.Errorf("the brokers acknowledged %d payments, and hold %d", sent, len(h[payments]))
	}
	t.say(fmt.Sprintf("checked %d payments, of which %d were late, and %d windows", len(h[payments]), len(h[late]), len(h[windows])))
	return check(h), nil
}

// awaitProgress waits until every task has committed results of input that is yet to be sent.
func (t *trial) awaitProgress() {
	t.restarting.Wait()
	now := t.load.now()
	if !t.await(func() bool { return len(t.witness.behind(now)) == 0 }) {
		t.fail(fmt.Errorf("after fault %d, nothing new came for %v in %v", t.dealt, patience, t.witness.behind(now)))
	}
}

func (t *trial) await(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); t.sleep(100 * time.Millisecond) {
		if t.ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
}

func (t *trial) start(number int) {
	i, err := post{t.brokers, t.application, t.dir, number}.start(t.fail)
	if t.must(err); err == nil {
		t.instances = append(t.instances, i)
	}
}

func (t *trial) must(err error) {
	if err != nil {
		t.fail(err)
	}
}

func (t *trial) announce(what string) {
	if t.overlapping {
		what += ", during the recovery"
	}
	t.say(fmt.Sprintf("fault %d: %s", t.dealt, what))
}

// say gives the time of day too, as the instances' logs do.
func (t *trial) say(what string) {
	fmt.Printf("%s %5.0fs  %s\n", time.Now().Format("15:04:05.0"), time.Since(t.began).Seconds(), what)
}
