package apitest_test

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

func priceJoin(orders, prices topic, store millrace.TableStore[string, string], options ...millrace.JoinOption) *millrace.Topology {
	topology := millrace.NewTopology()
	millrace.LeftJoinTable(millrace.Read(topology, orders), millrace.ReadTable(topology, prices, store), pair, options...).Write(out)
	return topology
}

func priceHistory(millis int) millrace.VersionedStore[string, string] {
	return millrace.VersionedStore[string, string]{Name: "prices", History: ms(millis)}
}

var bareOrders, barePrices = topic{Name: "orders"}, topic{Name: "prices"}

func TestImmediateJoinIsAsOfTheRecordOnlyIfVersioned(t *testing.T) {
	for want, store := range map[string]millrace.TableStore[string, string]{
		"k=anna+8@1 k=ben+10@5 k=casandra+8@3":  priceHistory(100),
		"k=anna+8@1 k=ben+10@5 k=casandra+10@3": millrace.Store[string, string]{Name: "prices"},
	} {
		everywhere(t, priceJoin(bareOrders, barePrices, store), func(t *testing.T, d *driver) {
			d.send("prices", "k=8@0")
			d.send("orders", "k=anna@1")
			d.send("prices", "k=10@4")
			d.send("orders", "k=ben@5 k=casandra@3")
			d.expect(t, want)
		})
	}
}

func TestInnerJoinLeavesOutMissesAndWhatTheHistoryHasLost(t *testing.T) {
	topology := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(topology, bareOrders), millrace.ReadTable(topology, barePrices, priceHistory(30)), plus).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("prices", "j=x@17 k=a@17 k=∅@50 k=c@63")
		d.send("orders", "k=1@32 k=2@33 k=3@49 k=4@50 k=5@63 j=6@16 j=7@17 i=8@63")
		d.expect(t, "k=2+a@33 k=3+a@49 k=5+c@63 j=7+x@17")
	})
}

func TestWaitingJoinKeepsHistoryForAStreamThatIsFarBehind(t *testing.T) {
	everywhere(t, priceJoin(ordered("orders"), ordered("prices"), priceHistory(1), millrace.Waiting()), func(t *testing.T, d *driver) {
		d.send("prices", "k=1@10 k=2@20 k=3@1000 k=4@2000")
		d.send("orders", "k=a@15 k=b@999")
		d.expect(t, "k=a+1@15 k=b+2@999")
		d.send("orders", "k=c@1999")
		d.expect(t, "k=c+3@1999")
		if versions := millracetest.Versions(d.Driver, priceHistory(1), "k"); len(versions) != 2 {
			t.Errorf("the versions are %v, want the last two", versions)
		}
	})
}

func TestWaitingJoinKeepsHistoryForALookupOfItsResults(t *testing.T) {
	topology := millrace.NewTopology()
	prices := millrace.ReadTable(topology, ordered("prices"), priceHistory(1))
	once := millrace.LeftJoinTable(millrace.Read(topology, ordered("orders")), prices, pair, millrace.Waiting())
	millrace.LeftJoinTable(once, prices, pair).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("orders", "k=a@15 k=b@5000")
		d.send("prices", "k=1@10 k=2@1000")
		d.expect(t, "k=a+1+1@15")
	})
}

func TestGraceGivesTheTableTimeToArrive(t *testing.T) {
	everywhere(t, priceJoin(bareOrders, barePrices, priceHistory(100), millrace.Grace(ms(5))), func(t *testing.T, d *driver) {
		d.send("prices", "k=p@0")
		d.send("orders", "k=s1@10")
		d.send("prices", "k=q@8 k=r@50")
		d.send("orders", "k=s4@14 k=s4@14 k=s5@12")
		d.expect(t, "")
		d.send("orders", "k=s2@15")
		d.expect(t, "k=s1+q@10")
		d.send("orders", "k=s3@9 k=s6@10")
		d.expect(t, "k=s3+q@9 k=s6+q@10")
		d.Finish()
		d.expect(t, "k=s5+q@12 k=s4+q@14 k=s4+q@14 k=s2+q@15")
	})
}

func TestGraceReleasesEqualTimesInOrderOfKey(t *testing.T) {
	everywhere(t, priceJoin(bareOrders, barePrices, priceHistory(5), millrace.Grace(ms(5))), func(t *testing.T, d *driver) {
		d.send("orders", "b=1@10 a=3@10 a=2@10")
		d.Finish()
		d.expect(t, "a=3+none@10 a=2+none@10 b=1+none@10")
	})
}

func TestGraceOfZeroJoinsAtOnce(t *testing.T) {
	everywhere(t, priceJoin(bareOrders, barePrices, priceHistory(0), millrace.Grace(0)), func(t *testing.T, d *driver) {
		d.send("orders", "k=a@10")
		d.expect(t, "k=a+none@10")
	})
}

func TestARecordFromTheFutureEndsNoGrace(t *testing.T) {
	cfg := millracetest.Config{Now: at(0), MaxAhead: ms(100)}
	everywhereWith(t, priceJoin(bareOrders, barePrices, priceHistory(5), millrace.Grace(ms(5))), cfg, func(t *testing.T, d *driver) {
		d.send("orders", "k=a@10 k=b@101")
		d.expect(t, "k=b+none@101")
	})
}

var tens = topic{Name: "tens"}

// listTens writes the values of each window of 10 ms to tens, and the records
// that are late for theirs to out.
func listTens(s textStream) {
	windows, late := millrace.ReduceWindows(s, millrace.Tumbling{Size: ms(10)}, millrace.WindowStore[string, string]{Name: "tens"},
		func(_, list, v string) string { return list + "," + v })
	millrace.Rekey(windows.Updates(), func(w millrace.Windowed[string], _ string) string { return w.Key }).Write(tens)
	late.Write(out)
}

func TestJoinsThatHoldRecordsHoldTheWatermark(t *testing.T) {
	for _, option := range []millrace.JoinOption{millrace.Grace(ms(20)), millrace.Waiting()} {
		topology := millrace.NewTopology()
		prices := millrace.ReadTable(topology, ordered("prices"), priceHistory(100))
		listTens(millrace.LeftJoinTable(millrace.Read(topology, ordered("orders")), prices, pair, option))
		everywhere(t, topology, func(t *testing.T, d *driver) {
			d.send("orders", "k=a@5 k=b@24")
			expect(t, d, tens, "")
			d.send("prices", "k=1@5 k=2@6")
			// With several tasks, this key's is not k's.
			d.send("orders", "a=c@25")
			expect(t, d, tens, "k=a+1@9")
			d.expect(t, "")
		})
	}
}

func TestImmediateJoinPassesOnTheStreamsWatermarkAlone(t *testing.T) {
	topology := millrace.NewTopology()
	listTens(millrace.LeftJoinTable(millrace.Read(topology, ordered("orders")), millrace.ReadTable(topology, barePrices, priceHistory(1)), pair))
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("orders", "k=a@5 k=b@10")
		expect(t, d, tens, "k=a+none@9")
	})
}

func TestTableJoinMistakes(t *testing.T) {
	plain := millrace.Store[string, string]{Name: "prices"}
	orders, prices := ordered("orders"), ordered("prices")
	expectMistakes(t, priceJoin(orders, prices, plain, millrace.Grace(0)), "Grace needs a versioned table")
	expectMistakes(t, priceJoin(orders, prices, plain, millrace.Waiting()), "Waiting join needs a versioned table")
	expectMistakes(t, priceJoin(orders, prices, priceHistory(5), millrace.Grace(ms(6))), "longer than the History")
	expectMistakes(t, priceJoin(orders, prices, priceHistory(5), millrace.Grace(-ms(1))), "at least 0s")
	expectMistakes(t, priceJoin(orders, prices, priceHistory(5), millrace.Grace(ms(5)), millrace.Waiting()), "both Waiting and Grace")
	expectMistakes(t, priceJoin(orders, barePrices, priceHistory(5), millrace.Waiting()), "declares no Watermark")

	topology := millrace.NewTopology()
	millrace.JoinTable(millrace.Read(topology, orders), millrace.Table[string, string]{}, plus, millrace.Waiting())
	expectError(t, topology.Validate(), "not made in this topology")
}
