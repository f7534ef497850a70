package local_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/local"
)

// launch runs an App in the background. stop ends the run and returns its error.
func launch(t *testing.T, topology *millrace.Topology, cfg local.Config, bindings ...local.Binding) (app *local.App, stop func() error) {
	t.Helper()
	app, err := local.New(topology, cfg, bindings...)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = app.Run(ctx)
	}()
	stop = func() error {
		cancel()
		<-done
		return err
	}
	t.Cleanup(func() { _ = stop() })
	synctest.Wait()
	return app, stop
}

func mustSend(t *testing.T, inbox *local.Inbox[event], events ...event) local.Ack {
	t.Helper()
	ack, err := inbox.Send(t.Context(), events...)
	if err != nil {
		t.Fatal(err)
	}
	return ack
}

func echoed() *millrace.Topology {
	topology := millrace.NewTopology()
	millrace.Map(millrace.Read(topology, in), func(_ int64, e event) string { return fmt.Sprint(e.At) }).Write(out)
	return topology
}

func TestInboxAcknowledgesWhatACheckpointCovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, inbox, to := config(t), new(local.Inbox[event]), newSink[string]()
		cfg.CheckpointEvery = 5 * time.Second
		early := mustSend(t, inbox, event{At: 1})
		start := time.Now()
		to.hook = nth("Prepare", 2, inject)
		_, stop := launch(t, echoed(), cfg, local.From(in, inbox), local.To(out, to))
		if err := early.Wait(t.Context()); err != nil || time.Since(start) != 5*time.Second {
			t.Fatalf("the acknowledgement was %v after %v, want nil at the first checkpoint", err, time.Since(start))
		}
		expectRows(t, to, []string{"1"})

		err := mustSend(t, inbox, event{At: 2}).Wait(t.Context())
		expectError(t, err, "no checkpoint covers the last 1 of 1", "injected")
		expectError(t, stop(), "injected")
		if _, err := inbox.Send(t.Context(), event{}); !errors.Is(err, local.ErrInboxClosed) {
			t.Fatalf("a send after the run gave %v", err)
		}

		app, _ := launch(t, echoed(), cfg, local.From(in, inbox), local.To(out, to))
		time.Sleep(6 * time.Second) // a checkpoint with nothing new must acknowledge nothing later
		again := mustSend(t, inbox, event{At: 2})
		inbox.End()
		if err := errors.Join(again.Wait(t.Context()), early.Wait(t.Context())); err != nil || !app.Stats().Finished {
			t.Fatalf("got %v and %+v, want a finished job", err, app.Stats())
		}
		expectRows(t, to, []string{"1", "2"})

		synctest.Wait()
		inbox = new(local.Inbox[event])
		tooLate := mustSend(t, inbox, event{At: 3})
		finish(t, echoed(), cfg, local.From(in, inbox), local.To(out, to))
		expectError(t, tooLate.Wait(t.Context()), "ended in an earlier run")
	})
}

func TestInboxMakesSendersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inbox, to, open := new(local.Inbox[event]), newSink[string](), make(chan struct{})
		to.hook = nth("Write", 1, func(context.Context) error { <-open; return nil })
		launch(t, echoed(), config(t), local.From(in, inbox), local.To(out, to))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var last local.Ack
		sent := 0
		for ; sent < 20_000; sent++ {
			ack, err := inbox.Send(ctx, event{})
			if err != nil {
				break
			}
			last = ack
		}
		close(open)
		if err := last.Wait(t.Context()); err != nil || sent == 20_000 || len(to.rows()) != sent {
			t.Fatalf("%d were taken behind a blocked sink and %d came out, with %v", sent, len(to.rows()), err)
		}
	})
}

// A join reads its inputs in time order, so a stop can fall inside a batch.
func TestInboxSaysHowMuchOfASendCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rates, topology := eventTopic("rates"), millrace.NewTopology()
		table := millrace.ReadTable(topology, rates, millrace.Store[int64, event]{Name: "rates"})
		millrace.JoinTable(millrace.Read(topology, in), table, func(_ int64, e, _ event) string { return fmt.Sprint(e.At) }).Write(out)
		cfg, inbox, to := config(t), new(local.Inbox[event]), newSink[string]()
		slow := sourceOf(1, event{At: 0}, event{At: 25}, event{At: 99})
		slow.batch, slow.pace = 1, time.Second
		bindings := []local.Binding{local.From(in, inbox), local.From(rates, slow), local.To(out, to)}

		all := []event{{At: 10}, {At: 20}, {At: 30}, {At: 40}}
		ack := mustSend(t, inbox, all...)
		stopAfter(t, 2500*time.Millisecond, topology, cfg, bindings...)
		uncovered, ok := errors.AsType[*local.UncoveredError](ack.Wait(t.Context()))
		if !ok || uncovered.Covered != 2 {
			t.Fatalf("got %v, want two of four covered", uncovered)
		}
		launch(t, topology, cfg, bindings...)
		if err := mustSend(t, inbox, all[uncovered.Covered:]...).Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		expectRows(t, to, []string{"10", "20", "30", "40"})
	})
}

func TestInboxDoesNotEndBeforeRecordsThatMustBeSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, inbox, to := config(t), new(local.Inbox[event]), newSink[string]()
		to.hook = nth("Prepare", 1, inject)
		ack := mustSend(t, inbox, event{At: 1})
		inbox.End()
		_, err := run(t.Context(), echoed(), cfg, local.From(in, inbox), local.To(out, to))
		expectError(t, err, "injected")
		expectError(t, ack.Wait(t.Context()), "send them again")

		app, stop := launch(t, echoed(), cfg, local.From(in, inbox), local.To(out, to))
		mustSend(t, inbox, event{At: 1})
		inbox.End()
		synctest.Wait()
		if stopCleanly(t, stop); !app.Stats().Finished {
			t.Error("the job did not finish")
		}
		expectRows(t, to, []string{"1"})
	})
}
