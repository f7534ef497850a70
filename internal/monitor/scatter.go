package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/state"
)

const reportPath = "/v1/report"

// A report is what instances tell each other.
type report struct {
	job.Report
	At          time.Time
	Fingerprint string `json:"Shape"` // of the topology
}

func (m *monitor) report() report {
	return report{Report: m.host.Report(), At: time.Now(), Fingerprint: m.fingerprint}
}

// A response is an instance's report, or why there is none.
type response struct {
	job.Instance
	report report
	err    error
}

// scatterGather asks every instance at once, and returns their reports as of one time.
func (m *monitor) scatterGather(ctx context.Context, assignment job.Assignment) (_ []response, own report) {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	instances := assignment.Instances
	if !slices.ContainsFunc(instances, func(in job.Instance) bool { return in.Self }) {
		instances = append(slices.Clip(instances), job.Instance{Self: true})
	}
	responses := make([]response, len(instances))
	var wg sync.WaitGroup
	for i, in := range instances {
		if responses[i].Instance = in; !in.Self {
			wg.Go(func() { responses[i].report, responses[i].err = m.fetchReport(ctx, assignment.Application, in) })
		}
	}
	wg.Wait()
	own = m.report()
	for i := range responses {
		if r := &responses[i]; r.Self {
			r.report = own
		} else {
			r.report.shift(own.At)
		}
	}
	return responses, own
}

func (m *monitor) fetchReport(ctx context.Context, application string, in job.Instance) (report, error) {
	if in.URL == "" {
		return report{}, errors.New("it serves no HTTP; give it an address to listen on")
	}
	var r report
	body, err := m.fetch(ctx, in.URL, reportPath)
	if err == nil {
		err = json.Unmarshal(body, &r)
	}
	switch {
	case err != nil:
		return report{}, fmt.Errorf("it did not answer: %w", err)
	case r.Application != application:
		return report{}, fmt.Errorf("its address, %s, leads from here to application %q; unless it has just stopped, give each instance an address of its own", in.URL, r.Application)
	case r.Instance != "" && r.Instance != in.ID:
		return report{}, fmt.Errorf("its address, %s, leads from here to instance %s; give each instance an address of its own that the others can reach", in.URL, r.Instance)
	case r.Fingerprint != m.fingerprint:
		return report{}, errors.New("it runs a different topology; ask it directly, or wait for the upgrade to end")
	}
	return r, nil
}

// shift moves a report's wall-clock times as if it had been made at now. Otherwise
// a slow answer, or a clock that is behind, would make its tasks look stuck.
func (r *report) shift(now time.Time) {
	by := now.Sub(r.At).Milliseconds()
	move := func(t *int64) {
		if *t != state.MinTime && *t != state.End {
			*t += by
		}
	}
	for i := range r.Tasks {
		v := &r.Tasks[i].View
		move(&v.BusySince)
		for j := range v.Ops {
			move(&v.Ops[j].Moved)
		}
		for j := range v.Partitions {
			move(&v.Partitions[j].QuietSince)
		}
	}
	r.At = now
}
