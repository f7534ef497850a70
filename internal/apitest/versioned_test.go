package apitest_test

import (
	"fmt"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

var lastTenMillis = millrace.VersionedStore[string, string]{Name: "versions", History: ms(10)}

func expectAsOf(t *testing.T, d *driver, millis int64, want string) {
	t.Helper()
	if got := millracetest.AsOf(d.Driver, lastTenMillis, "k", at(millis)).String(); got != want {
		t.Errorf("the value as of %d is %s, want %s", millis, got, want)
	}
}

func TestVersionedTableEmitsEveryWriteWithinItsHistory(t *testing.T) {
	topology := millrace.NewTopology()
	writeNewAndOld(millrace.ReadTable(topology, topic{Name: "in"}, lastTenMillis))

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@20 k=b@15 k=c@20 k=old@9 k=d@10 k=∅@17")
		d.expect(t, "k=a/none@20 k=b/a!@15 k=c/a@20 k=d/c!@10 k=none/c!@17")
		var got string
		for _, v := range millracetest.Versions(d.Driver, lastTenMillis, "k") {
			got += fmt.Sprintf("%s[%d,%d) ", v.Value, v.ValidFrom.UnixMilli(), v.ValidTo.Or(at(-1)).UnixMilli())
		}
		if got != "d[10,15) b[15,17) c[20,-1) " || d.Counts().Dropped != 1 {
			t.Errorf("the versions are %s, and the counts %+v", got, d.Counts())
		}
	})
}

func TestVersionedClockStaysBehindTheWatermark(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, delayed("in", 100), lastTenMillis).Write(out)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "k=a@200 k=b@90 k=old@89")
		d.expect(t, "k=a@200 k=b@90")
		d.Finish()
		expectAsOf(t, d, 95, "b")
	})
}

func TestVersionedClockIgnoresTheFuture(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.ReadTable(topology, topic{Name: "in"}, lastTenMillis).Write(out)

	everywhereWith(t, topology, millracetest.Config{Now: at(100), MaxAhead: ms(50)}, func(t *testing.T, d *driver) {
		d.send("in", "k=a@20 k=future@151 k=b@10 k=c@150 k=old@139")
		d.expect(t, "k=a@20 k=future@151 k=b@10 k=c@150")
	})
}

func TestTableReadFarAheadKeepsWhatAWaitingJoinNeeds(t *testing.T) {
	topology := millrace.NewTopology()
	table := millrace.ReadTable(topology, ordered("table"), lastTenMillis)
	millrace.LeftJoinTable(millrace.Read(topology, ordered("in")), table, pair, millrace.Waiting()).Write(out)

	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("table", "k=a@0 k=b@100 k=c@200 k=d@1000")
		d.send("in", "k=x@50 k=y@150")
		d.expect(t, "k=x+a@50 k=y+b@150")
		expectAsOf(t, d, 50, "none")
		d.Finish()
		d.Restart()
		expectAsOf(t, d, 140, "b")
	})
}
