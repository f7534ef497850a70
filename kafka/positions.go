package kafka

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/task"
)

// awaitPositions returns once input up to some positions has had its effect on a
// stage of the replica. Each commit drains its task, so that is when the sources
// have committed them, and then each stage on the way all that was sent to it.
func (r *replica) awaitPositions(caller context.Context, to *graph.Stage, positions []host.Position) error {
	s := r.s
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(unavailable("it has left this instance")) })()
	if !r.promoted() {
		return unavailable("it is a standby here")
	}
	upstream := map[*graph.Stage]bool{to: true}
	for _, stage := range slices.Backward(s.Stages) {
		for _, l := range s.inbound(stage) {
			upstream[l.From] = upstream[l.From] || upstream[stage]
		}
	}
	goals, err := r.goals(upstream, positions)
	if err != nil {
		return err
	}
	for _, stage := range s.Stages {
		var places []place
		for _, l := range s.inbound(stage) {
			switch {
			case l.topic == "" || !upstream[stage]:
			case stage == to:
				places = append(places, place{l.topic, int32(r.partition)})
			default:
				places = append(places, partitionsOf(l.topic, s.tasks[stage.ID])...)
			}
		}
		if len(places) == 0 {
			continue
		}
		if err := s.awaitGoals(ctx, goals); err != nil {
			return err
		}
		ends, err := s.cluster.mustList(ctx, logEnd, places...)
		if err != nil {
			return context.Cause(ctx)
		}
		for at, end := range ends {
			goals[positionName(at)] = end
		}
	}
	return s.awaitGoals(ctx, goals)
}

// goals returns the ledger's names for the positions that bear on some stages.
func (r *replica) goals(stages map[*graph.Stage]bool, positions []host.Position) (map[string]int64, error) {
	s, goals := r.s, map[string]int64{}
	for _, p := range positions {
		partition, err := strconv.Atoi(p.Partition)
		if _, ok := s.origins[task.OriginID(p.Topic, p.Partition)]; !ok || err != nil {
			return nil, fmt.Errorf("%w: topic %q, partition %q", host.ErrPosition, p.Topic, p.Partition)
		}
		for _, at := range s.slots {
			for _, stage := range at.stages {
				if stages[stage] && slices.ContainsFunc(stage.Inputs, func(in *graph.Input) bool { return in.Topic == p.Topic }) {
					name := s.inputName(place{p.Topic, int32(partition)}, stage.Global(), at)
					goals[name] = max(goals[name], p.Offset)
				}
			}
		}
	}
	return goals, nil
}

func (s *session) awaitGoals(ctx context.Context, goals map[string]int64) error {
	return s.ledger.await(ctx, func() bool {
		for name, goal := range goals {
			if position := s.ledger.position(name); position < goal {
				return false
			}
			delete(goals, name)
		}
		return true
	})
}
