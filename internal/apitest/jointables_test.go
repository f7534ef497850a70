package apitest_test

import (
	"fmt"
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
)

func bothRows(_, l, r string) string { return l + "+" + r }

func eitherRow(_ string, l, r optionalValue) string { return fmt.Sprint(l, "+", r) }

func TestJoinTables(t *testing.T) {
	// Every kind of update meets a present and an absent row.
	then := func(want string) []string {
		return []string{
			"l: k=∅@1", "r: k=∅@2", "l: k=a@3 k=∅@4", "r: k=x@5 k=∅@6",
			"l: k=b@20", "r: k=y@8 k=∅@9 k=z@30", "l: k=c@11 k=∅@12", want,
		}
	}
	runTableScripts(t, []tableScript{{
		name: "inner",
		build: func(t *millrace.Topology) {
			millrace.JoinTables(plainTable(t, "l"), plainTable(t, "r"), bothRows).Write(out)
		},
		steps: then("out: k=b+y@20 k=∅@20 k=b+z@30 k=c+z@30 k=∅@30"),
	}, {
		name: "left",
		build: func(t *millrace.Topology) {
			millrace.LeftJoinTables(plainTable(t, "l"), plainTable(t, "r"), pair).Write(out)
		},
		steps: then("out: k=a+none@3 k=∅@4 k=b+none@20 k=b+y@20 k=b+none@20 k=b+z@30 k=c+z@30 k=∅@30"),
	}, {
		name: "outer",
		build: func(t *millrace.Topology) {
			millrace.OuterJoinTables(plainTable(t, "l"), plainTable(t, "r"), eitherRow).Write(out)
		},
		steps: then("out: k=a+none@3 k=∅@4 k=none+x@5 k=∅@6 k=b+none@20 k=b+y@20 k=b+none@20 k=b+z@30 k=c+z@30 k=none+z@30"),
	}, {
		name: "only a versioned side drops writes that are out of order, and it is read at its newest",
		build: func(t *millrace.Topology) {
			millrace.JoinTables(versionedTable(t, "l"), plainTable(t, "r"), bothRows).Write(out)
		},
		steps:   []string{"l: k=a@10 k=b@20", "r: k=x@15 k=y@12", "l: k=c@19 k=d@20", "out: k=b+x@20 k=b+y@20 k=d+y@20"},
		dropped: 1,
	}, {
		name: "old results are the ones emitted when both sides are in the cache", cache: true,
		build: func(t *millrace.Topology) {
			writeChanges(millrace.JoinTables(plainTable(t, "l"), plainTable(t, "r"), bothRows))
		},
		steps: []string{
			"l: k=a@1", "r: k=x@2", "commit", "out: k=none>a+x@2",
			"l: k=b@3", "r: k=y@4", "commit", "out: k=a+x>b+x@3 k=b+x>b+y@4",
			"l: k=∅@5", "r: k=∅@6", "commit", "out: k=b+y>none@5",
		},
	}, {
		name: "a row that comes and goes in the cache is never joined", cache: true,
		build: func(t *millrace.Topology) {
			left := millrace.ReadTable(t, topic{Name: "l"}, rowStore{Name: "l", NoCache: true})
			millrace.LeftJoinTables(left, plainTable(t, "r"), pair).Write(out)
		},
		steps: []string{"r: k=x@1", "l: k=a@2", "r: k=∅@3", "commit", "out: k=a+none@2"},
	}, {
		name: "a self-join pairs only rows that were there together",
		build: func(t *millrace.Topology) {
			rows := plainTable(t, "l")
			writeChanges(millrace.JoinTables(rows, millrace.MapTable(rows, exclaim), bothRows))
		},
		steps: []string{"l: k=a@1 k=b@2 k=∅@3", "out: k=none>a+a!@1 k=a+a!>a+a!@1 k=a+a!>b+b!@2 k=b+b!>b+b!@2 k=b+b!>none@3"},
	}, {
		name: "a stream looks up the newest result",
		build: func(t *millrace.Topology) {
			joined := millrace.JoinTables(versionedTable(t, "l"), versionedTable(t, "r"), bothRows)
			millrace.LeftJoinTable(millrace.Read(t, topic{Name: "s"}), joined, pair).Write(out)
		},
		steps: []string{"l: k=a@10 k=b@20", "s: k=1@15", "r: k=x@10", "s: k=2@15", "out: k=1+none@15 k=2+b+x@15"},
	}, {
		name: "a pair that fails has no row, and is reported once",
		build: func(t *millrace.Topology) {
			writeChanges(millrace.JoinTables(plainTable(t, "l"), plainTable(t, "r"), func(k, l, r string) string { return failOnBad(k, l) + r }))
		},
		steps:  []string{"r: k=x@0", "l: k=a@1 k=bad@2 k=b@3", "out: k=none>ax@1 k=ax>none@2 k=none>bx@3"},
		failed: 1,
	}})
}

// firstLetter is the foreign key of a row, which has none if that is a dash.
func firstLetter(k, v string) optionalValue {
	return optionalValue{Value: failOnBad(k, v)[:1], Present: v[0] != '-'}
}

func TestJoinForeignKey(t *testing.T) {
	inner := func(t *millrace.Topology) {
		millrace.JoinForeignKey(plainTable(t, "l"), plainTable(t, "r"), firstLetter, bothRows).Write(out)
	}
	runTableScripts(t, []tableScript{{
		name: "inner", build: inner,
		steps: []string{
			"r: p=X@1", "l: a=p@2", "r: p=Y@3", "l: a=q@4", "r: q=Z@5 p=W@5", "l: a=∅@6", "r: q=V@7",
			"out: a=p+X@2 a=p+Y@3 a=∅@4 a=q+Z@5 a=∅@6",
		},
	}, {
		name: "to and from no foreign key", build: inner,
		steps: []string{"r: p=X@1 q=Y@1", "l: a=-@2 a=p@3 a=m@4 a=q@5 a=-@6 a=-@7 a=m@8 a=∅@9", "out: a=p+X@3 a=∅@4 a=q+Y@5 a=∅@6"},
	}, {
		name: "a delete is no older than the right row that it leaves", build: inner,
		steps: []string{"r: p=X@10", "l: a=p@1 a=-@2 a=p@3 a=∅@4", "out: a=p+X@10 a=∅@10 a=p+X@10 a=∅@10"},
	}, {
		name: "a right update reaches every row, with its own timestamp", build: inner,
		steps: []string{
			"r: p=X@10", "l: b=p1@5 a=p2@20 b=p3@6", "out: b=p1+X@10 a=p2+X@20 b=p3+X@10",
			"r: p=Y@2 p=∅@3 p=∅@4", "out: a=p2+Y@2 b=p3+Y@2 a=∅@3 b=∅@3",
		},
	}, {
		name: "left",
		build: func(t *millrace.Topology) {
			millrace.LeftJoinForeignKey(plainTable(t, "l"), plainTable(t, "r"), firstLetter, pair).Write(out)
		},
		steps: []string{
			"l: a=∅@0 a=-@1 a=p@2", "r: p=X@3 p=∅@4 q=Y@4", "l: a=q@5 a=-@6 a=∅@7",
			"out: a=-+none@1 a=p+none@2 a=p+X@3 a=p+none@4 a=q+Y@5 a=-+none@6 a=∅@7",
		},
	}, {
		name: "writes that are out of order are dropped",
		build: func(t *millrace.Topology) {
			millrace.JoinForeignKey(versionedTable(t, "l"), versionedTable(t, "r"), firstLetter, bothRows).Write(out)
		},
		steps:   []string{"r: p=X@10 p=Y@30", "l: a=p@20 a=q@19", "r: p=Z@29 p=W@30", "out: a=p+Y@30 a=p+W@30"},
		dropped: 2,
	}, {
		name: "a table refers to itself",
		build: func(t *millrace.Topology) {
			staff := versionedTable(t, "l")
			millrace.JoinForeignKey(staff, staff, firstLetter, bothRows).Write(out)
		},
		steps: []string{"l: a=b@1 b=-@2 b=-2@3 b=∅@4", "out: a=b+-@2 a=b+-2@3 a=∅@4"},
	}, {
		name: "a row whose foreign key fails is absent, and is reported once", build: inner,
		steps:  []string{"r: p=X@0", "l: a=p@1 a=bad@2", "r: p=Y@3", "l: a=p@4", "out: a=p+X@1 a=∅@2 a=p+Y@4"},
		failed: 1,
	}})
}

// A prefixCodec writes keys with some text before them.
type prefixCodec struct{ prefix string }

func (c prefixCodec) Append(dst []byte, v string) ([]byte, error) {
	return append(append(dst, c.prefix...), v...), nil
}

func (c prefixCodec) Decode(data []byte) (string, error) { return string(data[len(c.prefix):]), nil }

func TestJoinedTopicsMustEncodeKeysAlike(t *testing.T) {
	same := func(k, _ string) string { return k }
	ignore := func(millrace.Context, string, string) error { return nil }
	fed := func(by table) *millrace.Processor[string] {
		p := millrace.NewProcessor[string](by.Topology())
		millrace.OnRecord(p, by.Updates(), ignore)
		return p
	}
	joins := map[string]struct {
		join    func(l, r table)
		matches bool // the topics' own keys
	}{
		"tables": {func(l, r table) { millrace.JoinTables(l.Filter(isEven), r, bothRows) }, true},
		"stream": {func(l, r table) { millrace.JoinTable(l.Updates(), r, bothRows) }, true},
		"cogroup": {func(l, r table) {
			millrace.Cogroup(millrace.Folds(millrace.Fold(l.Updates(), bothRows), millrace.Fold(r.Updates(), bothRows)), rowStore{Name: "c"})
		}, true},
		"a processor's own keys": {func(l, r table) {
			millrace.JoinTable(millrace.NewKeyedOutput[string](fed(l)).Stream(), r, bothRows)
		}, true},
		"a processor's new keys": {func(l, r table) {
			millrace.JoinTable(millrace.NewOutput[string, string](fed(l)).Stream(), r, bothRows)
		}, false},
		"broadcast":   {func(l, r table) { millrace.OnBroadcast(fed(l), r.Updates(), ignore) }, false},
		"new keys":    {func(l, r table) { millrace.JoinTable(millrace.Rekey(l.Updates(), same), r, bothRows) }, false},
		"foreign key": {func(l, r table) { millrace.JoinForeignKey(l, r, firstLetter, bothRows) }, false},
	}
	for name, j := range joins {
		for i, c := range []struct {
			left, right codec.Codec[string]
			differ      bool
		}{
			{nil, codec.JSON[string](), true},
			{prefixCodec{"a"}, prefixCodec{"b"}, true},
			{prefixCodec{"a"}, prefixCodec{"a"}, false},
			{codec.JSON[string](), codec.JSON[string](), false},
		} {
			t.Run(fmt.Sprint(name, i), func(t *testing.T) {
				topology := millrace.NewTopology()
				j.join(millrace.ReadTable(topology, topic{Name: "l", KeyCodec: c.left}, rowStore{Name: "l"}),
					millrace.ReadTable(topology, topic{Name: "r", KeyCodec: c.right}, rowStore{Name: "r"}))
				if c.differ && j.matches {
					expectMistakes(t, topology, `not co-partitioned: topic "l"`)
				} else if err := topology.Validate(); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestJoinTablesMistakes(t *testing.T) {
	topology := millrace.NewTopology()
	l, r := plainTable(topology, "l"), plainTable(topology, "r")
	millrace.JoinTables[string, string, string, string](l, r, nil)
	millrace.JoinForeignKey(l, r, nil, bothRows)
	millrace.JoinForeignKey(l, r, firstLetter, bothRows)
	millrace.JoinForeignKey(l, r, firstLetter, bothRows, millrace.Named("second"))
	millrace.JoinTables(l, l, func(_, _, _ string) secret { return secret{1} })
	millrace.JoinTables(l, plainTable(millrace.NewTopology(), "elsewhere"), bothRows)
	expectMistakes(t, topology, "join is nil", "foreignKey is nil", "millrace.Named", "keeps its results in state", "not made in this topology")
}
