package main

import (
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

func TestTheRateIsSharedAndRowsComeAFewAtATime(t *testing.T) {
	f := splitFlights(t, generatedWeek(t))
	synctest.Test(t, func(t *testing.T) {
		source, start := limit(file.CSV[Flight](f.flights), 100), time.Now()
		var readers sync.WaitGroup
		for _, partition := range must(source.Partitions(t.Context())) {
			readers.Go(func() {
				reader := must(source.Open(t.Context(), partition, ""))
				rows := make([]local.Row[Flight], 1024)
				var err error
				for err == nil {
					asked := time.Now()
					if _, err = reader.Read(t.Context(), rows); time.Since(asked) > 100*time.Millisecond {
						t.Errorf("a read took %v", time.Since(asked))
						break
					}
				}
				if err := errors.Join(err, reader.Close()); !errors.Is(err, io.EOF) {
					t.Errorf("%s did not end: %v", partition, err)
				}
			})
		}
		readers.Wait()
		if got := time.Since(start).Round(time.Second); got != 64*time.Second {
			t.Errorf("6,368 flights at 100 a second took %v", got)
		}
	})
}
