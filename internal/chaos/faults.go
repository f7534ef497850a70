package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A fault says what it does, and may leave the application to recover.
type fault func(*trial)

// The deck is shuffled and dealt, again and again, so a short run has every kind.
var deck = []fault{
	(*trial).crash, (*trial).crash, (*trial).crashForLong, (*trial).pause, (*trial).pause,
	(*trial).loseDisk, (*trial).loseDisk, (*trial).scale, (*trial).scale, (*trial).restartBroker,
}

// inject deals the faults. Most hit an application that has been seen to work since
// the last, and the others its recovery.
func (t *trial) inject() {
	var hand []fault
	for overlaps := 0; t.dealt < t.faults && t.ctx.Err() == nil; hand = hand[1:] {
		if len(hand) == 0 {
			hand = slices.Clone(deck)
			t.random.Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
		}
		if t.overlapping = t.dealt > 0 && overlaps < 2 && t.random.IntN(3) == 0; t.overlapping {
			overlaps++
			t.sleep(t.upTo(sessionTimeout))
		} else {
			overlaps = 0
			t.awaitProgress()
			t.sleep(t.upTo(300 * time.Millisecond))
		}
		if t.ctx.Err() == nil {
			t.dealt++
			hand[0](t)
		}
	}
	t.awaitProgress()
}

func (t *trial) upTo(d time.Duration) time.Duration { return time.Duration(t.random.Int64N(int64(d))) }

// victim takes an instance off the list of those that run.
func (t *trial) victim(what string) *instance {
	n := t.random.IntN(len(t.instances))
	i := t.instances[n]
	t.instances = slices.Delete(t.instances, n, n+1)
	t.announce(fmt.Sprintf(what, i))
	return i
}

func (t *trial) crash() {
	i := t.victim("SIGKILL %v, and start it at once")
	i.kill()
	t.start(i.Number)
}

func (t *trial) crashForLong() {
	i := t.victim("SIGKILL %v, and start it after its session has timed out")
	i.kill()
	t.sleep(sessionTimeout + t.upTo(time.Second))
	t.start(i.Number)
}

// pause makes a zombie, which wakes while its tasks move or after they have.
func (t *trial) pause() {
	i := t.victim("SIGSTOP %v past its session's time-out")
	i.signal(syscall.SIGSTOP)
	t.sleep(sessionTimeout + 100*time.Millisecond + t.upTo(2*time.Second))
	i.signal(syscall.SIGCONT)
	t.instances = append(t.instances, i)
}

func (t *trial) loseDisk() {
	i := t.victim("SIGKILL %v, and delete its disk")
	i.kill()
	t.must(os.RemoveAll(i.stateDir()))
	t.start(i.Number)
}

// scale goes from three instances to two or four, and back.
func (t *trial) scale() {
	if n := len(t.instances); n > 3 || n == 3 && t.random.IntN(2) == 0 {
		t.victim("scale in: stop %v").stop(t.ctx)
		return
	}
	// It may find the stale state of one that was stopped long ago.
	number := 1
	for slices.ContainsFunc(t.instances, func(i *instance) bool { return i.Number == number }) {
		number++
	}
	t.announce(fmt.Sprint("scale out: start instance ", number))
	t.start(number)
}

// restartBroker does not wait, so that the next fault may come while it is down.
func (t *trial) restartBroker() {
	t.restarting.Wait() // Two down at once would leave no majority.
	node := strconv.Itoa(1 + t.random.IntN(len(t.brokers)))
	t.announce("SIGKILL broker " + node + ", and start it again")
	t.restarting.Go(func() {
		// Cut short, the script could leave a broker whose process id it has not recorded.
		cmd := exec.CommandContext(context.WithoutCancel(t.ctx), "scripts/kafka", "restart", node)
		// The first port names the cluster, and this must never restart another's broker.
		_, port, _ := strings.Cut(t.brokers[0], ":")
		cmd.Env = append(os.Environ(), "MILLRACE_KAFKA_PORT="+port)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.fail(fmt.Errorf("scripts/kafka restart %s: %w\n%s", node, err, output))
		}
	})
}
