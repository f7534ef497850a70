package upgrade

import (
	"testing"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/millracetest"
)

func TestUpgradesInTheTestDriver(t *testing.T) {
	testSeeds(t, 50, func(t *testing.T, s scenario) job {
		return &driven{scenario: s, t: t, written: map[string][]record{}}
	})
}

// A driven job runs in millracetest, and every other one is rescaled first.
type driven struct {
	scenario
	t       *testing.T
	driver  *millracetest.Driver
	written map[string][]record
}

func (j *driven) runHalf(d design) {
	backend := []millrace.Backend{millrace.Memory, millrace.Memory, millrace.Memory, millrace.LSM}[j.seed/2%4]
	j.driver = millracetest.New(j.t, d.build(""), millracetest.Config{
		Partitions: 1 + int(j.seed%3), Backend: backend, Cache: j.seed%5 < 2, DropUnclaimedState: j.drops,
	})
	j.send(d, true)
	if j.seed%2 == 0 {
		j.driver.Rescale(2, millrace.Memory)
	}
	j.driver.Commit()
	j.collect(d)
}

func (j *driven) send(d design, first bool) {
	for i := range perTopic {
		for _, n := range d {
			if records := j.half(n, first); n.isSource() && i < len(records) {
				millracetest.InputOf(j.driver, topicOf(n, "")).SendRecord(records[i])
			}
		}
	}
}

func (j *driven) collect(d design) {
	for _, n := range d {
		if n.written {
			j.written[n.output()] = append(j.written[n.output()], millracetest.Records(j.driver, topic{Name: n.output()})...)
		}
	}
}

func (j *driven) finish(d design, _ bool) error {
	if err := j.driver.Try(func() { j.driver.Upgrade(d.build("")) }); err != nil {
		j.driver.Crash()
		return err
	}
	if j.seed%7 == 0 {
		j.driver.Crash() // before the backfill is committed
	}
	j.driver.Restart()
	j.send(d, false)
	j.driver.Finish()
	j.collect(d)
	return nil
}

func (j *driven) table(output string) rows { return tableOf(j.written[output]) }
