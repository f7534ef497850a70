// Cache shows what the record cache changes: a table emits fewer updates, and
// ends with the same rows.
package main

import (
	"fmt"
	"log"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var (
	amounts = millrace.Topic[string, int64]{Name: "amounts"}
	sums    = millrace.Store[string, int64]{Name: "sums"}
	changes = millrace.Topic[string, millrace.Change[int64]]{Name: "changes"}
)

func main() {
	fmt.Println("Summing A=1, D=5, A=20, A=300 by key, then committing.")
	fmt.Println("without the cache:")
	sum(millracetest.Config{})
	fmt.Println("with the cache:")
	sum(millracetest.Config{Cache: true})
}

func sum(cfg millracetest.Config) {
	t := millrace.NewTopology()
	table := millrace.Reduce(millrace.Read(t, amounts), sums,
		func(_ string, total, amount int64) int64 { return total + amount })
	millrace.Changes(table).Write(changes)

	d := millracetest.New(program{}, t, cfg)
	in := millracetest.InputOf(d, amounts)
	in.Put("A", 1, d.Now())
	in.Put("D", 5, d.Now())
	in.Put("A", 20, d.Now())
	in.Put("A", 300, d.Now())
	d.Commit() // flushes the cache

	for _, r := range millracetest.Records(d, changes) {
		change, _ := r.Value.Get() // A stream has no tombstones.
		fmt.Printf("  %s is %v, was %v\n", r.Key, change.New, change.Old)
	}
}

// A program stands in for a *testing.T. The test driver takes one record at a time,
// and so shows exactly what each causes.
type program struct{}

func (program) Helper()                           {}
func (program) Cleanup(func())                    {}
func (program) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
