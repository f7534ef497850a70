package apitest_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
)

var callSites = regexp.MustCompile(` \(\w+(_|#95;)test\.go(:|#58;)\d+\)`)

func described(name string) *millrace.Topology {
	topology := millrace.NewTopology()
	topology.DeadLetterTo(millrace.Topic[string, millrace.DeadLetter]{Name: "failed"})
	millrace.Materialize(versionedTable(topology, "a").Filter(isEven, millrace.Named(name)), rowStore{Name: "m"}).Write(out)
	return topology
}

func TestDescribe(t *testing.T) {
	const want = `Stage 0: a task for each partition of the topic
    #1 Read
        reads topic "a"
Stage 1: a task for each partition of the keys
    #2 ReadTable
        from #1, shuffled from stage 0
        store "a"
        versioned table
    #3 Filter "even"
        from #2
        versioned table
    #4 Materialize
        from #3
        store "m"
        table, not versioned: versioning ends at Materialize, whose table keeps one value for each key
    #5 Write
        from #4
        writes topic "out"
Failed records go to topic "failed"
`
	if got := callSites.ReplaceAllString(described("even").Describe(), ""); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMermaid(t *testing.T) {
	const want = `flowchart TD
  subgraph stage0 ["Stage 0#58; a task for each partition of the topic"]
    op1["Read"]
  end
  subgraph stage1 ["Stage 1#58; a task for each partition of the keys"]
    op2["ReadTable<br>versioned table"]
    op2 -.- store2_0[("a")]
    op3["Filter #34;even#34;<br>versioned table"]
    op4["Materialize<br>table, not versioned#58; versioning ends at Materialize, whose table keeps one value for each key"]
    op4 -.- store4_0[("m")]
    op5["Write"]
  end
  out0(["failed<br>failed records"])
  out1(["out"])
  in1(["a"]) --> op1
  op1 == shuffle ==> op2
  op2 --> op3
  op3 --> op4
  op4 --> op5
  op5 --> out1
`
	if got := callSites.ReplaceAllString(described("even").Mermaid(), ""); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestNamesStayTextInMermaid(t *testing.T) {
	const name = "\"]\nclick op1 <b>x</b> `**y**` $$z$$ %%{init}%% fa:fa-car #quot; &lt; é"
	topology := described(name)
	millrace.ReadTable(topology, topic{Name: name}, rowStore{Name: name}).Write(topic{Name: name + "2"})
	label := regexp.MustCompile(`"([a-zA-Z0-9 .,()-]|#\d+;|<br>)*"`)
	if rest := label.ReplaceAllString(topology.Mermaid(), ""); strings.ContainsAny(rest, "\"`$%&#é") || strings.Contains(rest, "click") {
		t.Errorf("a name has left its label:\n%s", rest)
	}
	if !strings.Contains(topology.Describe(), "Mistakes\n    millrace: describe_test.go:") {
		t.Errorf("the description leaves out the mistakes:\n%s", topology.Describe())
	}
}

func TestWhereVersioningEnds(t *testing.T) {
	plain, kept := rowStore{Name: "m"}, historyStore{Name: "m"}
	groups := func(v table) millrace.Groups[string, string] {
		return millrace.GroupBy(v, func(k, v string) (string, string) { return v, k })
	}
	const joins, stays = ", which joins only the newest rows", ""
	for i, c := range []struct {
		derive func(versioned, other table) table
		why    string
	}{
		{func(v, _ table) table { return millrace.MapTable(v.Filter(isEven), exclaim) }, stays},
		{func(v, _ table) table { return millrace.ToTable(v.Updates(), kept) }, stays},
		{func(v, o table) table { return millrace.Materialize(millrace.JoinTables(v, o, bothRows), kept) }, stays},
		{func(v, _ table) table { return millrace.ReduceGroups(groups(v), kept, bothRows, bothRows) }, stays},
		{func(v, _ table) table { return millrace.Materialize(v, plain).Filter(isEven) }, "ends at Materialize, whose table keeps one value"},
		{func(v, _ table) table { return millrace.ToTable(v.Updates(), plain) }, "ends at Updates, which makes a stream"},
		{func(v, _ table) table { return millrace.ReduceGroups(groups(v), plain, bothRows, bothRows) }, "ends at GroupBy, which groups only"},
		{func(v, o table) table { return millrace.JoinTables(o, v, bothRows) }, "ends at JoinTables" + joins},
		{func(v, _ table) table { return millrace.LeftJoinTables(v, v, pair) }, "ends at LeftJoinTables" + joins},
		{func(v, o table) table { return millrace.JoinForeignKey(v, o, firstLetter, bothRows) }, "ends at JoinForeignKey" + joins},
		{func(v, o table) table { return millrace.JoinForeignKey(o, v, firstLetter, bothRows) }, "ends at JoinForeignKey" + joins},
		{func(v, o table) table {
			return millrace.ToTable(millrace.JoinTable(o.Updates(), v, bothRows), plain)
		}, "is not one; keep it in a VersionedStore"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			topology := millrace.NewTopology()
			derived := c.derive(versionedTable(topology, "v"), plainTable(topology, "o"))
			millrace.JoinTable(millrace.Read(topology, topic{Name: "s"}), derived, bothRows, millrace.Grace(0))
			mistake := callSites.ReplaceAllString(fmt.Sprint(topology.Validate()), "")
			if (mistake == "<nil>") != (c.why == stays) || !strings.Contains(mistake, c.why) {
				t.Errorf("the mistake is %s, want %q", mistake, c.why)
			}
			stages, _, _ := strings.Cut(callSites.ReplaceAllString(topology.Describe(), ""), "Mistakes")
			if strings.HasPrefix(c.why, "ends") && !strings.Contains(stages, c.why) {
				t.Errorf("the description lacks %q:\n%s", c.why, stages)
			}
		})
	}
}
