package apitest_test

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A processorCall is one call of a processor, and what it should return.
type processorCall struct {
	want string
	do   func(c millrace.Context) any
}

// ownedByK ties every row to the one key that runCalls sends.
var ownedByK = millrace.OwnedBy(func(string) string { return "k" })

// runCalls makes each call for a record of one key, at time 0, in every setting.
func runCalls(t *testing.T, w workbench, calls []processorCall, then func(*testing.T, *driver)) {
	t.Helper()
	w.on(unmarked, func(c millrace.Context, _, v string) string {
		i, _ := strconv.Atoi(v)
		return "=" + fmt.Sprint(calls[i].do(c))
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		for i, call := range calls {
			d.send("in", fmt.Sprintf("k=%d@0", i))
			if got := millracetest.Values(d.Driver, out)[0][1:]; got != call.want {
				t.Fatalf("call %d gives %q, want %q", i, got, call.want)
			}
		}
		if then != nil {
			then(t, d)
		}
	})
}

func listRows[K comparable, V any](rows iter.Seq2[K, V]) string {
	var texts []string
	for k, v := range rows {
		texts = append(texts, fmt.Sprintf("%s=%v", keyText(k), v))
	}
	return strings.Join(texts, " ")
}

func TestStoreScans(t *testing.T) {
	w := newWorkbench()
	s := millrace.UseStore(w.Processor, millrace.Store[string, int64]{Name: "s"}, ownedByK)
	scan := func(r millrace.Range[string]) func(millrace.Context) any {
		return func(c millrace.Context) any { return listRows(s.Scan(c, r)) }
	}
	runCalls(t, w, []processorCall{
		{"none", func(c millrace.Context) any {
			for i, k := range []string{"b", "ab", "a", "a\xff", "a\xffz", "c", "\xff\xff"} {
				s.Put(c, k, int64(i))
			}
			return s.Get(c, "")
		}},
		{"ab=1 a\xff=3 a\xffz=4 b=0", scan(millrace.Between("ab", "b"))},
		{"c=5 b=0", scan(millrace.Between("b", "c").Reversed())},
		{"", scan(millrace.Between("c", "a"))},
		{"a=2 ab=1 a\xff=3 a\xffz=4", scan(millrace.Prefix("a"))},
		{"a\xffz=4 a\xff=3", scan(millrace.Prefix("a\xff").Reversed())},
		{"\xff\xff=6", scan(millrace.Prefix("\xff"))},
		{"ab=1 a=2", scan(millrace.Range[string]{To: millrace.Some("ab"), Reverse: true})},
		{"a=2 aa=9 a\xff=8 a\xffz=4 b=0 c=5 \xff\xff=6", func(c millrace.Context) any {
			return listRows(func(yield func(string, int64) bool) {
				for k, v := range s.All(c) {
					if yield(k, v); k == "a" {
						s.Put(c, "aa", 9)
						s.Delete(c, "ab")
						s.Put(c, "a\xff", 8)
					}
					s.Delete(c, k)
				}
			})
		}},
		{"", scan(millrace.Prefix(""))},
	}, nil)
}

func TestStoresHoldCopies(t *testing.T) {
	w := newWorkbench()
	plain := millrace.UseStore(w.Processor, millrace.Store[string, []int]{Name: "plain"})
	windows := millrace.UseWindowStore(w.Processor, millrace.WindowStore[string, []int]{Name: "windows", Retention: time.Hour})
	versions := millrace.UseVersionedStore(w.Processor, millrace.VersionedStore[string, []int]{Name: "versions"})
	window := millrace.Windowed[string]{Key: "k", Start: at(0), End: at(1)}
	read := func(c millrace.Context) [][]int {
		values := [][]int{plain.Get(c, "k").Value, windows.Get(c, window).Value, versions.Get(c, "k").Value.Value}
		for _, v := range plain.All(c) {
			values = append(values, v)
		}
		for _, v := range windows.Find(c, "k", at(0), at(0)) {
			values = append(values, v)
		}
		for v := range versions.Versions(c, "k", at(0), at(0)) {
			values = append(values, v.Value)
		}
		return values
	}
	const unchanged = "[[1] [1] [1] [1] [1] [1]]"
	runCalls(t, w, []processorCall{
		{unchanged, func(c millrace.Context) any {
			v := []int{1}
			plain.Put(c, "k", v)
			windows.Put(c, window, v)
			versions.Put(c, "k", v, at(0))
			v[0]++
			return read(c)
		}},
		{unchanged, func(c millrace.Context) any {
			for _, v := range read(c) {
				v[0]++
			}
			return read(c)
		}},
		{unchanged, func(c millrace.Context) any { return read(c) }},
	}, nil)
}

func TestVersionedHandle(t *testing.T) {
	w, store := newWorkbench(), millrace.VersionedStore[string, string]{Name: "s", History: ms(30)}
	s := millrace.UseVersionedStore(w.Processor, store, ownedByK)
	show := func(v millrace.Optional[millrace.Version[string]]) string {
		if !v.Present {
			return "none"
		}
		text := fmt.Sprint(v.Value.Value, "@", v.Value.ValidFrom.UnixMilli(), "-")
		if to, ok := v.Value.ValidTo.Get(); ok {
			text += fmt.Sprint(to.UnixMilli())
		}
		return text
	}
	put := func(k, v string, millis int64) func(millrace.Context) any {
		return func(c millrace.Context) any {
			switch validTo, ok := s.Put(c, k, v, at(millis)); {
			case !ok:
				return "rejected"
			case validTo.Present:
				return validTo.Value.UnixMilli()
			}
			return "newest"
		}
	}
	asOf := func(k string, millis int64) func(millrace.Context) any {
		return func(c millrace.Context) any { return show(s.GetAsOf(c, k, at(millis))) }
	}
	remove := func(millis int64) func(millrace.Context) any {
		return func(c millrace.Context) any {
			old, ok := s.Delete(c, "k", at(millis))
			return fmt.Sprint(show(old), " ", ok)
		}
	}
	scan := func(keys millrace.Range[string], from, to time.Time) func(millrace.Context) any {
		return func(c millrace.Context) any {
			var texts []string
			for _, v := range s.Scan(c, keys, from, to) {
				texts = append(texts, show(millrace.Some(v)))
			}
			return texts
		}
	}
	newest := func(c millrace.Context) any { return show(s.Get(c, "k")) }
	runCalls(t, w, []processorCall{
		{"newest", put("j", "x", 17)}, {"newest", put("k", "a", 17)}, {"newest", put("k", "c", 63)}, {"63", put("k", "b", 45)},
		{"c@63-", newest}, {"b@45-63", asOf("k", 45)}, {"a@17-45", asOf("k", 33)}, {"none", asOf("k", 32)},
		{"x@17-", asOf("j", 30)}, {"none", asOf("j", 16)},
		{"rejected", put("k", "z", 32)}, {"45", put("k", "d", 33)}, {"63", put("k", "B", 45)},
		{"B@45-63 true", remove(50)}, {"none", asOf("k", 50)}, {"none false", remove(32)},
		{"[d@33-45 B@45-50 c@63-]", scan(millrace.Between("k", "k"), at(40), at(70))},
		{"[c@63- B@45-50 x@17-]", scan(millrace.Prefix("").Reversed(), at(45), time.Time{})},
		{"c@63- true", remove(70)}, {"70", put("k", "e", 65)}, {"none", newest}, {"e@65-70", asOf("k", 66)},
	}, func(t *testing.T, d *driver) {
		if got := millracetest.AsOf(d.Driver, store, "k", at(66)); got != millrace.Some("e") || d.Counts().Dropped != 2 {
			t.Errorf("the value at 66 is %v and %d writes were dropped, want e and 2", got, d.Counts().Dropped)
		}
	})
}

func TestWindowHandle(t *testing.T) {
	w, store := newWorkbench(), millrace.WindowStore[string, int64]{Name: "s", Retention: ms(100)}
	s := millrace.UseWindowStore(w.Processor, store, ownedByK)
	window := func(k string, start, end int64) millrace.Windowed[string] {
		return millrace.Windowed[string]{Key: k, Start: at(start), End: at(end)}
	}
	put := func(k string, start, end, v int64) func(millrace.Context) any {
		return func(c millrace.Context) any { return s.Put(c, window(k, start, end), v) }
	}
	find := func(from, to int64) func(millrace.Context) any {
		return func(c millrace.Context) any { return listRows(s.Find(c, "a", at(from), at(to))) }
	}
	all := func(c millrace.Context) any {
		return listRows(s.Scan(c, millrace.Range[string]{Reverse: true}, time.Time{}, time.Time{}))
	}
	runCalls(t, w, []processorCall{
		{"true", put("a", 0, 10, 1)}, {"true", put("a", 20, 20, 2)}, {"true", put("a", 5, 60, 3)}, {"true", put("b", 0, 11, 4)},
		{"a[0,10)=1 a[20,20)=2 a[5,60)=3", find(10, 20)}, {"a[5,60)=3", find(11, 19)}, {"a[0,10)=1", find(-5, 4)},
		{"b[0,11)=4 a[5,60)=3 a[20,20)=2 a[0,10)=1", all},
		{"none", func(c millrace.Context) any {
			s.Delete(c, window("a", 20, 20))
			return s.Get(c, window("a", 20, 20))
		}},
		{"true", put("c", 100, 110, 5)},
		{"c[100,110)=5 b[0,11)=4 a[5,60)=3", all},
		{"none", func(c millrace.Context) any { return s.Get(c, window("a", 0, 10)) }},
		{"false", put("a", 0, 10, 6)}, {"true", put("a", 0, 11, 7)},
	}, func(t *testing.T, d *driver) {
		if got := millracetest.Windows(d.Driver, store); len(got) != 4 || got[window("a", 0, 11)] != 7 {
			t.Errorf("the store has %v", got)
		}
	})
}

func TestWindowStoreClockWaitsForTheWatermark(t *testing.T) {
	w := newWorkbench()
	s := millrace.UseWindowStore(w.Processor, millrace.WindowStore[string, int64]{Name: "s", Retention: ms(10)})
	w.on(delayed("in", 100), func(c millrace.Context, k, _ string) string {
		return fmt.Sprint(s.Put(c, millrace.Windowed[string]{Key: k, Start: c.Time(), End: c.Time()}, 0))
	})
	everywhere(t, w.topology, func(t *testing.T, d *driver) {
		d.send("in", "k=@200 k=@91 k=@90")
		d.expect(t, "k=true@200 k=true@91 k=false@90")
	})
}

func TestRowsOfOtherKeysKeepThePartitionCount(t *testing.T) {
	w := newWorkbench()
	s := millrace.UseStore(w.Processor, millrace.Store[string, int64]{Name: "s"})
	w.on(unmarked, func(c millrace.Context, _, v string) string {
		s.Put(c, v, s.Get(c, v).Or(0)+1)
		return s.Get(c, v).String()
	})
	d := &driver{Driver: millracetest.New(t, w.topology, millracetest.Config{})}
	d.send("in", "a=a@1")
	d.Rescale(3, millrace.Memory)
	d.send("in", "a=v@1 a=w@1 a=x@1 a=y@1")
	d.Rescale(3, millrace.LSM)
	d.send("in", "a=a@1 a=v@1 a=w@1 a=x@1 a=y@1")
	d.expect(t, strings.Repeat("a=1@1 ", 5)+strings.Repeat("a=2@1 ", 5))
	if err := d.Try(func() { d.Rescale(2, millrace.LSM) }); err == nil || !strings.Contains(err.Error(), "run with 3 partitions") {
		t.Errorf("got %v, want a refusal", err)
	}
}
