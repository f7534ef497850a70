package millrace_test

import (
	"fmt"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A record sets its key's row, and a tombstone deletes it.
func ExampleReadTable() {
	var (
		Moves = millrace.Topic[string, string]{Name: "moves"}
		Homes = millrace.Store[string, string]{Name: "homes"}
	)
	t := millrace.NewTopology()
	millrace.ReadTable(t, Moves, Homes)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	moves := millracetest.InputOf(d, Moves)
	moves.Put("ana", "Oslo", pastNoon(0))
	moves.Put("bo", "Rome", pastNoon(1))
	moves.Put("ana", "Lima", pastNoon(2))
	moves.Delete("bo", pastNoon(3))
	fmt.Println(millracetest.Rows(d, Homes))
	// Output: map[ana:Lima]
}

// Each update of a table comes with the row that it replaces.
func ExampleChanges() {
	var (
		Moves   = millrace.Topic[string, string]{Name: "moves"}
		Changes = millrace.Topic[string, millrace.Change[string]]{Name: "changes"}
	)
	t := millrace.NewTopology()
	homes := millrace.ToTable(millrace.Read(t, Moves), millrace.Store[string, string]{Name: "homes"})
	millrace.Changes(homes).Write(Changes)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	millracetest.InputOf(d, Moves).Put("ana", "Oslo", pastNoon(0))
	millracetest.InputOf(d, Moves).Put("ana", "Lima", pastNoon(1))
	for _, change := range millracetest.Values(d, Changes) {
		fmt.Println("from", change.Old, "to", change.New)
	}
	// Output:
	// from none to Oslo
	// from Oslo to Lima
}

// A user who moves leaves one city's count and joins another's.
func ExampleGroupBy() {
	var (
		Moves     = millrace.Topic[string, string]{Name: "moves"}
		Residents = millrace.Store[string, int64]{Name: "residents"}
	)
	t := millrace.NewTopology()
	homes := millrace.ReadTable(t, Moves, millrace.Store[string, string]{Name: "homes"})
	millrace.CountGroups(millrace.GroupBy(homes, func(user, city string) (string, string) { return city, user }), Residents)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	moves := millracetest.InputOf(d, Moves)
	moves.Put("ana", "Oslo", pastNoon(0))
	moves.Put("bo", "Rome", pastNoon(1))
	moves.Put("ana", "Rome", pastNoon(2))
	fmt.Println(millracetest.Rows(d, Residents))
	// Output: map[Oslo:0 Rome:2]
}

// Of the updates within five minutes of a key's first, only the last is emitted.
func ExampleSuppress() {
	var (
		States = millrace.Topic[string, string]{Name: "states"}
		Calm   = millrace.Topic[string, string]{Name: "calm"}
	)
	t := millrace.NewTopology()
	doors := millrace.ReadTable(t, States, millrace.Store[string, string]{Name: "doors"})
	millrace.Suppress(doors, millrace.Suppression{For: 5 * time.Minute}).Write(Calm)

	d := millracetest.New(withoutTest{}, t, millracetest.Config{})
	states := millracetest.InputOf(d, States)
	states.Put("front", "open", pastNoon(0))
	states.Put("front", "shut", pastNoon(1))
	states.Put("front", "locked", pastNoon(5))
	fmt.Println(millracetest.Values(d, Calm))
	// Output: [locked]
}
