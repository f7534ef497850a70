package main

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/millrace-streams/millrace/internal/kafkatest"
	"github.com/millrace-streams/millrace/kafka"
)

// calmRun returns the topics of a run with no faults.
func calmRun(t *testing.T) history {
	c := kafkatest.New(t)
	application := c.Name("chaos")
	l, err := newLoad(t.Context(), c.Brokers, application, 1)
	c.Must(err)
	defer l.client.Close()
	c.Await("the topics", func() bool { return l.settled(t.Context()) })
	c.Must(l.send(t.Context(), 2000))
	c.Must(l.finish(t.Context()))
	w, err := newWitness(c.Brokers, application)
	c.Must(err)
	defer w.client.Close()
	if len(w.behind(epoch)) == 0 {
		t.Error("there is progress before anything has run")
	}

	app, err := kafka.New(newTopology(application), kafka.Config{
		Brokers: c.Brokers, Application: application, StateDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
	})
	c.Must(err)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, run := range []func(context.Context) error{app.Run, w.run} {
		running.Go(func() {
			if err := run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	c.Await("all the results", func() bool { return w.caughtUp(ctx) && check(w.seen()).lost == 0 })
	if behind := w.behind(epoch); len(behind) > 0 {
		t.Errorf("no progress in %v", behind)
	}
	return w.seen()
}

func TestCheckCountsWhatIsLostAndDoubled(t *testing.T) {
	h := calmRun(t)
	if v := check(h); !v.exact() || v.records != 3000+2*accounts {
		t.Fatalf("a calm run: %+v", v)
	}
	with := func(topic string, records []record) *verdict {
		changed := maps.Clone(h)
		changed[topic] = records
		return check(changed)
	}
	for _, topic := range outputs {
		records, results := h[topic], 1
		if topic == byAccount || topic == byBranch {
			results = 2 // an id and a count
		}
		if v := with(topic, records[1:]); v.lost != results || v.duplicated != 0 {
			t.Errorf("%s lacks a record: %+v", topic, v)
		}
		if v := with(topic, slices.Concat(records, records[:1])); v.lost != 0 || v.duplicated != results {
			t.Errorf("%s has a record twice: %+v", topic, v)
		}
		// As if the state had counted a payment twice, or the join had met another version.
		wrong := slices.Clone(records)
		wrong[0].value += pair(1, 0)
		if v := with(topic, wrong); v.lost != 1 || v.duplicated != 1 {
			t.Errorf("%s has a wrong record: %+v", topic, v)
		}
	}
	if v := with(payments, slices.Concat(h[payments][:1], h[payments])); v.lost == 0 {
		t.Errorf("a payment was never processed: %+v", v)
	}
}
