package apitest_test

import (
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestADeadLetterWhoseCauseQuotesBinaryDataCanBeWritten(t *testing.T) {
	in, letters := millrace.Topic[string, string]{Name: "in"}, millrace.Topic[string, millrace.DeadLetter]{Name: "letters"}
	topology := millrace.NewTopology()
	topology.DeadLetterTo(letters)
	millrace.Read(topology, in).Peek(func(_, v string) { panic(v) })
	d := millracetest.New(t, topology, millracetest.Config{})
	millracetest.InputOf(d, in).Put("k", "\xff", time.UnixMilli(1))
	got := millracetest.Values(d, letters)
	if len(got) != 1 || got[0].Value != "\xff" {
		t.Fatalf("the dead letters are %+v", got)
	}
	if _, err := codec.JSON[millrace.DeadLetter]().Append(nil, got[0]); err != nil {
		t.Error(err)
	}
}
