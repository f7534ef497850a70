package apitest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

// A directory is a table outside the job, which notes its calls.
type directory struct {
	rows  map[string]string
	calls []string
}

func (d *directory) find(_ context.Context, keys []string) (map[string]string, error) {
	d.calls = append(d.calls, strings.Join(keys, ""))
	if slices.Contains(keys, "!") {
		return d.rows, millrace.KeyErrors[string]{"!": errors.New("no such code")}
	}
	return d.rows, nil
}

// lookUpLetters looks up each letter of a value, so that one record makes a batch.
func lookUpLetters(t *testing.T, table millrace.Lookup[string, string], skip bool) (*millracetest.Driver, func(letters, want string)) {
	topology, in := millrace.NewTopology(), topic{Name: "in"}
	if skip {
		topology.SkipFailures()
	}
	letters := millrace.FlatMap(millrace.Read(topology, in), func(_, v string) []string { return strings.Split(v, "") })
	millrace.LeftJoinLookup(letters, table, func(_, v string) millrace.Optional[string] {
		return millrace.Optional[string]{Value: v, Present: v != "-"}
	}, plus).Write(out)
	d := millracetest.New(t, topology, millracetest.Config{})
	return d, func(letters, want string) {
		t.Helper()
		millracetest.InputOf(d, in).Put("k", letters, time.UnixMilli(1))
		if got := strings.Join(millracetest.Values(d, out), " "); got != want {
			t.Errorf("%s gave %q, not %q", letters, got, want)
		}
	}
}

func TestLookupJoinBatchesCachesAndKeepsOrder(t *testing.T) {
	cities := &directory{rows: map[string]string{"o": "oslo", "r": "rome", "p": "paris"}}
	d, send := lookUpLetters(t, millrace.Lookup[string, string]{Find: cities.find, MaxBatch: 3}, true)
	send("oro-xp", "o+oslo r+rome o+oslo -+none x+none p+paris")
	cities.rows["o"], cities.rows["x"] = "osaka", "xian"
	send("ox!r", "o+oslo x+xian r+rome")
	d.Sleep(time.Second)
	send("o", "o+osaka")
	if want := []string{"orx", "p", "x!", "o"}; !slices.Equal(cities.calls, want) || d.Counts().Failed != 1 {
		t.Errorf("the calls were %q, not %q, and %d records failed", cities.calls, want, d.Counts().Failed)
	}
}

func TestLookupCacheSettings(t *testing.T) {
	for want, table := range map[string]millrace.Lookup[string, string]{
		"o x r p x o": {CacheRows: 2}, "o x r p o x o": {NoCache: true}, "o x r p": {CacheMisses: true},
	} {
		cities := &directory{rows: map[string]string{"o": "oslo", "r": "rome", "p": "paris"}}
		table.Find = cities.find
		_, send := lookUpLetters(t, table, false)
		letters := "oxrpoxo"
		if table.CacheRows > 0 {
			letters = "oxrprxo"
		}
		for _, letter := range strings.Split(letters, "") {
			send(letter, letter+"+"+millrace.Optional[string]{Value: cities.rows[letter], Present: letter != "x"}.String())
		}
		if got := strings.Join(cities.calls, " "); got != want {
			t.Errorf("the calls were %q, not %q", got, want)
		}
	}
}

func TestLookupThatFailsOrHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("no such table")
		table := millrace.Lookup[string, string]{Find: func(_ context.Context, keys []string) (map[string]string, error) {
			if keys[0] == "h" {
				time.Sleep(time.Minute)
			}
			return nil, broken
		}}
		d, send := lookUpLetters(t, table, true)
		if send("hh", ""); d.Counts().Failed != 2 {
			t.Errorf("%d records failed at the time limit", d.Counts().Failed)
		}
		if err := d.Try(func() { send("b", "") }); !errors.Is(err, broken) {
			t.Errorf("a failure of the whole call must stop even a job that skips records, but gave %v", err)
		}
		d, send = lookUpLetters(t, table, false)
		if err := d.Try(func() { send("h", "") }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Minute)
	})
}

func TestLookupJoinLeavesOutRecordsWithNoRow(t *testing.T) {
	topology := millrace.NewTopology()
	cities := millrace.Lookup[string, string]{Find: func(context.Context, []string) (map[string]string, error) {
		return map[string]string{"o": "oslo"}, nil
	}}
	millrace.JoinLookup(millrace.Read(topology, topic{Name: "in"}), cities, valueAsKey, plus).Write(out)
	everywhere(t, topology, func(t *testing.T, d *driver) {
		d.send("in", "a=o@1 b=x@2 c=o@3")
		d.expect(t, "a=o+oslo@1 c=o+oslo@3")
	})
}

type serverDown struct{ error }

func (serverDown) Outage() {}

func TestLookupSkipsNoRecordWhileItsServerIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Minute)
		d, send := lookUpLetters(t, millrace.Lookup[string, string]{Find: func(ctx context.Context, _ []string) (map[string]string, error) {
			if time.Now().Before(back) {
				<-ctx.Done()
				return nil, serverDown{ctx.Err()}
			}
			return nil, nil
		}}, true)
		if send("z", "z+none"); d.Counts().Failed != 0 || time.Now().Before(back) {
			t.Errorf("%d records failed, %v before the server was back", d.Counts().Failed, time.Until(back))
		}
	})
}
