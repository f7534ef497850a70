package kafka_test

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
	"github.com/millrace-streams/millrace/savepoint"
)

type resumeAt = map[string]millrace.Resume

func TestASavepointsOffsetsBelongToItsTopic(t *testing.T) {
	r := newRig(t)
	in, out, cfg, location := r.topic("in", 1), r.topic("out", 1), r.config(), t.TempDir()
	r.send(in, ones(100, 1)...)
	app := r.start(summing(in, out), cfg)
	r.awaitTable(out, each(1, 100))
	r.Must(app.StopWithSavepoint(t.Context(), location))
	r.Must(app.wait())

	next := r.config()
	next.Application, next.FromSavepoint, next.ResumeAt = r.Name("next"), location, resumeAt{in.Name: millrace.FromStart}
	r.start(summing(in, out), next).fails("the savepoint says where it resumes", "leave it out")

	r.remake("in")
	r.send(in, ones(150, 1)...)
	r.start(summing(in, out), cfg).fails(in.Name+" has been deleted", "from a savepoint, with ResumeAt")
	silent := next
	silent.ResumeAt = nil
	for range 2 {
		r.start(summing(in, out), silent).fails(in.Name, "another topic of that name", "ResumeAt")
	}
	r.sumUp(summing(in, out), next, out, each(1, 250))
	r.send(in, ones(1, 1)...)
	r.sumUp(summing(in, out), next, out, each(1, 251))
	r.checkCounting(out)
}

func TestASavepointFromTheEmbeddedRuntimeNeedsAPlaceToResume(t *testing.T) {
	r := newRig(t)
	in, location := r.topic("in", 1), t.TempDir()
	d := millracetest.New(t, summing(in, topic{Name: "out"}), millracetest.Config{})
	millracetest.InputOf(d, in).Put("a", 1000, time.UnixMilli(epoch))
	d.Savepoint(location)
	r.send(in, event{"a", 100, 0}, event{"a", 10, 5}, event{"a", 1, 9})

	cfg, unused := r.config(), r.topic("unused", 1)
	cfg.FromSavepoint = location
	for want, said := range map[string]resumeAt{
		"not Kafka's offsets":    nil,
		"give one for each":      {in.Name: millrace.FromOffsets(1, 1)},
		"from its start, 0, to ": {in.Name: millrace.FromOffsets(4)},
	} {
		cfg.ResumeAt = said
		r.start(summing(in, unused), cfg).fails(want, "ResumeAt")
	}

	totals := map[string]int64{}
	for name, test := range map[string]struct {
		resume millrace.Resume
		total  int64
	}{
		"start":   {millrace.FromStart, 1111},
		"end":     {millrace.FromEnd, 1000},
		"time":    {millrace.FromTime(time.UnixMilli(epoch + 4)), 1011},
		"future":  {millrace.FromTime(time.UnixMilli(epoch + 50_000)), 1000},
		"offsets": {millrace.FromOffsets(2), 1001},
		"group":   {"", 1011},
		"rewound": {"", 1111},
	} {
		out, cfg := r.topic(name+"-out", 1), r.config()
		cfg.Application, cfg.FromSavepoint = r.Name(name), location
		switch name {
		case "group":
			r.setOffset(cfg.Application, in.Name, 1, "")
		case "rewound":
			saved, err := savepoint.Open(t.Context(), savepoint.Dir(location))
			r.Must(err)
			draft := saved.Edit()
			draft.Rewind(in.Name)
			cfg.FromSavepoint = t.TempDir()
			r.Must(errors.Join(draft.Write(t.Context(), savepoint.Dir(cfg.FromSavepoint)), saved.Close()))
		default:
			cfg.ResumeAt = resumeAt{in.Name: test.resume}
		}
		r.start(summing(in, out), cfg).awaitActive(1)
		totals[out.Name] = test.total
	}
	r.send(in, event{"a", 10_000, 10})
	for out, total := range totals {
		r.awaitTable(topic{Name: out}, map[string]int64{"a": total + 10_000})
	}
}
