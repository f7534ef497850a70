package millrace_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func pair(_, left string, right millrace.Optional[string]) string {
	return fmt.Sprint(left, "+", right)
}

func TestWaitingJoinMeetsTheVersionOfItsTime(t *testing.T) {
	topology := millrace.NewTopology()
	prices := millrace.ReadTable(topology, ordered("prices"), millrace.VersionedStore[string, string]{Name: "prices", History: time.Second})
	millrace.LeftJoinTable(millrace.Read(topology, delayed("orders", 100)), prices, pair, millrace.Waiting()).Write(out)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("orders", "k=a@199 k=b@200 k=c@300 k=d@50")
		d.send("prices", "k=5@100")
		d.expect(t, "k=d+none@50")
		d.send("prices", "k=8@200")
		d.expect(t, "k=a+5@199")
		d.send("prices", "k=9@200 k=∅@300")
		d.expect(t, "k=b+9@200")
		d.Finish()
		d.expect(t, "k=c+none@300")
		if got := millracetest.AsOf(d.Driver, millrace.VersionedStore[string, string]{Name: "prices"}, "k", at(150)); got != millrace.Some("5") {
			t.Errorf("the price at 150 is %v, want 5", got)
		}
	})
}
