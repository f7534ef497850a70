package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Event time runs ten times as fast as the wall clock, at 500 payments a second.
	tick            = 50 * time.Millisecond
	paymentsPerTick = 25
	spacing         = 20 // in milliseconds of event time

	// epoch is long ago, so an internal topic that deleted by age would lose records.
	epoch = 1_700_000_000_000
)

// A load writes the input.
type load struct {
	client      *kgo.Client
	application string
	random      *rand.Rand
	last        atomic.Int64 // the id of the latest payment
}

func newLoad(ctx context.Context, brokers []string, application string, seed uint64) (*load, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(250*time.Millisecond), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	forever := map[string]*string{"retention.ms": new("-1")}
	for _, name := range slices.Concat(inputs, outputs) {
		if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, forever, application+"."+name); err != nil {
			client.Close()
			return nil, fmt.Errorf("cannot create topic %s: %w", name, err)
		}
	}
	return &load{client: client, application: application, random: rand.New(rand.NewPCG(seed, 1))}, nil
}

// settled reports whether every broker has heard of the topics.
func (l *load) settled(ctx context.Context) bool {
	brokers := l.client.DiscoveredBrokers()
	for _, broker := range brokers {
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
		if err != nil {
			return false
		}
		own := slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return !strings.HasPrefix(*t.Topic, l.application+".") })
		if len(own) < len(inputs)+len(outputs) {
			return false
		}
	}
	return len(brokers) > 0
}

// now returns the event time that the input has reached.
func (l *load) now() int64 { return epoch + l.last.Load()*spacing }

// run writes until stop is closed, and then closes the windows.
func (l *load) run(ctx context.Context, stop <-chan struct{}) error {
	for ticks := time.Tick(tick); ; {
		select {
		case <-stop:
			return l.finish(ctx)
		case <-ticks:
		}
		if err := l.send(ctx, paymentsPerTick); err != nil {
			return err
		}
	}
}

// send writes payments that are a little out of order, some that are late, and rates in order.
func (l *load) send(ctx context.Context, n int) error {
	var records []*kgo.Record
	for range n {
		id, delay := l.last.Add(1), l.random.Int64N(maxDelay)
		if l.random.IntN(20) == 0 {
			delay = l.random.Int64N(5 * windowSize)
		}
		records = append(records, l.record(payments, l.random.IntN(accounts), id, l.now()-delay))
		if id%2 == 0 {
			records = append(records, l.record(rates, l.random.IntN(accounts), id, l.now()))
		}
	}
	return l.client.ProduceSync(ctx, records...).FirstErr()
}

// finish moves every partition's watermark past all the windows so far. Any
// account will do for a partition, so it writes for them all.
func (l *load) finish(ctx context.Context) error {
	var records []*kgo.Record
	ahead := l.now() + 10*windowSize
	for account := range accounts {
		id := l.last.Add(1)
		records = append(records, l.record(payments, account, id, ahead), l.record(rates, account, id, ahead+1))
	}
	return l.client.ProduceSync(ctx, records...).FirstErr()
}

func (l *load) record(topic string, account int, value, at int64) *kgo.Record {
	return &kgo.Record{
		Topic: l.application + "." + topic, Key: []byte("a" + strconv.Itoa(account)),
		Value: binary.BigEndian.AppendUint64(nil, uint64(value)), Timestamp: time.UnixMilli(at),
	}
}
