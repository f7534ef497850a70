package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/monitor"
)

func (c *cli) statusCommand() *cobra.Command {
	var tasks bool
	cmd := &cobra.Command{
		Use: "status", Short: "Say how the application is, and why a window is not closing", Args: cobra.NoArgs,
		RunE: c.runs(func(ctx context.Context, _ []string) error {
			var s monitor.Status
			if err := c.client.get(ctx, "/v1/status", nil, &s); err != nil {
				return err
			}
			if !c.json {
				c.out.status(s, tasks)
			} else if err := c.out.json(s); err != nil {
				return err
			}
			switch {
			case len(s.Problems) > 0:
				return exit(exitUnhealthy, "the application is unhealthy")
			case slices.ContainsFunc(s.Waits, func(w monitor.Wait) bool { return w.Stalled }):
				return exit(exitUnhealthy, "a watermark has stalled")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&tasks, "tasks", false, "list every task, and not only those that are not active")
	return cmd
}

func (o *output) status(s monitor.Status, allTasks bool) {
	phase := "unknown"
	for _, in := range s.Instances {
		if in.Self {
			phase = string(in.Phase)
		}
	}
	o.line("%s is %s: %d read, %d written, %d late, %d failed.", s.Application, phase, s.Counts.Read, s.Counts.Written, s.Counts.Late, s.Counts.Failed)
	for _, problem := range s.Problems {
		o.line("Problem: %s", problem)
	}
	for _, w := range s.Waits {
		o.wait(w)
	}
	if len(s.Waits) == 0 && phase == string(job.Running) {
		o.line("Nothing is waiting for event time.")
	}
	o.stages(s)
	o.partitions(s)
	o.instances(s)
	o.tasks(s, allTasks)
}

// wait answers "why is my window not closing?".
func (o *output) wait(w monitor.Wait) {
	o.line("")
	switch {
	case w.Root.Kind == millrace.CauseAbsent || w.Root.Kind == millrace.CauseRestoring:
		o.line("Stage %d depends on a task that is not known to be running.", w.Stage)
	case w.Watermark.Time.IsZero():
		o.line("Stage %d has no watermark yet, so nothing in it can close.", w.Stage)
	case w.For < 2*time.Second:
		o.line("Stage %d has reached %s. What ends after that is still open.", w.Stage, formatTime(w.Watermark.Time))
	default:
		o.line("Stage %d has stood at %s for %s. What ends after that is still open.", w.Stage, formatTime(w.Watermark.Time), formatDuration(w.For))
	}
	for _, op := range w.Operators {
		o.line("  waiting:  %s", op)
	}
	for _, cause := range w.Because {
		o.line("  held by:  %s", cause)
	}
	if w.For >= 2*time.Second || w.Root.Kind != millrace.CausePartition || w.Root.State != millrace.PartitionReading {
		o.line("  remedy:   %s", w.Remedy)
	}
}

func (o *output) stages(s monitor.Status) {
	o.line("")
	t := o.table("STAGE", "TASKS", "WATERMARK", "BEHIND CLOCK", "LATE")
	defer t.end()
	for _, stage := range s.Stages {
		var late int64
		for _, op := range stage.Operators {
			late += op.Late
		}
		lag := ""
		if !stage.Output.Time.IsZero() {
			lag = formatDuration(stage.Lag)
		}
		t.row(stage.ID, fmt.Sprintf("%d/%d", stage.Tasks-len(stage.Absent), stage.Tasks), stage.Output, lag, late)
	}
}

func (o *output) partitions(s monitor.Status) {
	worst := monitor.WorstInputs{}
	for _, task := range s.Tasks {
		for _, in := range task.Inputs {
			worst.Add(in)
		}
	}
	o.line("")
	t := o.table("INPUT", "PARTITION", "STATE", "WATERMARK", "READ", "LAG", "BEHIND WATERMARK")
	defer t.end()
	for _, stage := range s.Stages {
		for _, p := range stage.Partitions {
			state, lag, behind := string(p.State), "", "0"
			in, read := worst[[2]string{p.Topic, p.Partition}]
			if read {
				lag = lagOf(in)
			}
			if in.Stalled {
				state = "stalled"
			}
			if p.Behind > 0 {
				behind = fmt.Sprintf("%d, 99%% within %s", p.Behind, formatDuration(p.Lateness.Covering(0.99)))
			}
			t.row(p.Topic, p.Partition, state, p.Watermark, p.Read, lag, behind)
		}
	}
}

func lagOf(inputs ...job.Input) string {
	var lag int64
	known := false
	for _, in := range inputs {
		lag, known = lag+max(in.Lag, 0), known || in.Lag >= 0
	}
	if !known {
		return ""
	}
	return fmt.Sprint(lag)
}

func (o *output) instances(s monitor.Status) {
	o.line("")
	t := o.table("INSTANCE", "URL", "STATE", "LAST CHECKPOINT")
	defer t.end()
	for _, in := range s.Instances {
		state, last := string(in.Phase), ""
		if in.Error != "" {
			state = "unreachable"
		}
		if n := len(in.Recent); n > 0 {
			c := in.Recent[n-1]
			last = fmt.Sprintf("%s ago, %s in %s", formatDuration(max(s.At.Sub(c.Time), 0)), formatBytes(c.Bytes), formatDuration(c.Duration))
		}
		t.row(in.ID, in.URL, state, last)
	}
}

func (o *output) tasks(s monitor.Status, all bool) {
	tasks := slices.DeleteFunc(slices.Clone(s.Tasks), func(t monitor.Task) bool {
		return !all && (t.Role == job.Active || t.Role == job.Standby)
	})
	if len(tasks) == 0 {
		return
	}
	o.line("")
	t := o.table("STAGE", "TASK", "INSTANCE", "ROLE", "IN", "WRITTEN", "LAG", "RESTORED")
	defer t.end()
	for _, task := range tasks {
		var restored []string
		if r := task.Restore; r.Total > 0 {
			restored = append(restored, fmt.Sprintf("%d of %d", r.Done, r.Total))
		}
		if left := task.Restore.Left; left > 0 {
			restored = append(restored, formatDuration(left)+" left")
		}
		t.row(task.Stage, task.Partition, task.Instance, task.Role, task.Counts.Read+task.Received, task.Counts.Written,
			lagOf(task.Inputs...), strings.Join(restored, ", "))
	}
}
