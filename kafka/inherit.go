package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/job"
)

// checkInherited is for an application's first start, which may take over from
// Kafka Streams. That one's changelogs and offsets will do as they are. What it has
// left in a repartition topic, or in a store of another kind, will not.
func (s *session) checkInherited(ctx context.Context, recorded *catalog) error {
	committed, err := s.cluster.groupOffsets(ctx)
	if err != nil {
		return err
	}
	_, shuffles := s.internal()
	names := slices.Collect(maps.Keys(shuffles))
	for topic := range committed {
		if strings.HasPrefix(topic, s.application+"-") && strings.HasSuffix(topic, "-repartition") && !slices.Contains(s.inputTopics(), topic) {
			names = append(names, topic)
		}
	}
	others := map[string]store{}
	for _, st := range slices.Concat(s.stores...) {
		if st.Key == nil && s.cfg.FromSavepoint == "" {
			names, others[st.topic] = append(names, st.topic), st
		}
	}
	topics, err := s.cluster.describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		places := partitionsOf(topic, topics[topic].partitions)
		marks, err := s.cluster.marks(ctx, places...)
		if err != nil {
			return err
		}
		unread, err := s.cluster.firstRecord(ctx, marks, places...)
		if err != nil {
			return err
		}
		if unread == nil {
			continue
		}
		// Another instance may have started meanwhile, and then they are its records.
		if started, err := s.startedMeanwhile(ctx); err != nil || started {
			return err
		}
		// So are those of a takeover that has begun to fill its stores.
		if _, ok := others[topic]; ok {
			begun, err := document[catalog](s.ledger, catalogKey)
			if err != nil {
				return err
			}
			if begun.Internal != nil && !begun.Lost {
				continue
			}
		}
		if s.wrote(ctx, unread) {
			return s.refuseLostProgress(ctx, recorded)
		}
		if st, ok := others[topic]; ok {
			return fmt.Errorf("topic %s has rows of another program, such as Kafka Streams, and only a key-value store can be taken over; give store %q another name and set DropUnclaimedState, to start it empty, or choose another Application", topic, st.Name)
		}
		return fmt.Errorf("topic %s has unprocessed records of another program, such as Kafka Streams, which Millrace cannot read; pause the input, run that program until its group has no lag, and stop it again, or choose another Application", topic)
	}
	return s.checkUnclaimed(ctx, committed)
}

// checkOffsetsKept refuses a changelog that is later than the start of an input
// when the group has no offsets, as after they have expired. The input would be
// read on top of rows that may have had it.
func (s *session) checkOffsetsKept(ctx context.Context, st store) error {
	var inputs []place
	for _, stage := range s.Stages {
		for _, in := range stage.Inputs {
			if !in.Global {
				inputs = append(inputs, s.partitions(in.Topic)...)
			}
		}
	}
	marks, err := s.cluster.mustFetchMarks(ctx, inputs...)
	if err != nil || slices.ContainsFunc(inputs, func(at place) bool { return marks[at].offset >= 0 }) {
		return err
	}
	var earliest *kgo.Record
	for _, at := range inputs {
		first, err := s.cluster.firstRecord(ctx, nil, at)
		if err != nil {
			return err
		}
		if first != nil && (earliest == nil || first.Timestamp.Before(earliest.Timestamp)) {
			earliest = first
		}
	}
	if earliest == nil {
		return nil
	}
	// The brokers' search spares reading the rest, but may stop at a transaction's marker.
	found, err := s.cluster.mustList(ctx, edge{timestamp: max(earliest.Timestamp.UnixMilli(), 0) + 1}, s.partitions(st.topic)...)
	if err != nil {
		return err
	}
	from := map[place]mark{}
	for at, offset := range found {
		if offset >= 0 {
			from[at] = mark{offset: offset}
		}
	}
	later, err := s.cluster.findRecord(ctx, from, slices.Collect(maps.Keys(from)), func(r *kgo.Record) bool { return r.Timestamp.After(earliest.Timestamp) })
	if later == nil {
		return err
	}
	return fmt.Errorf("topic %s has rows that are later than the start of input %q, and the group %s has no offsets to say how much of it they have had; set them with kafka-consumer-groups.sh --reset-offsets, or choose another Application", st.topic, earliest.Topic, s.application)
}

// checkUnclaimed refuses to go on from Kafka Streams' offsets without some of its state.
func (s *session) checkUnclaimed(ctx context.Context, committed kadm.OffsetResponses) error {
	streams := false
	committed.Each(func(o kadm.OffsetResponse) {
		// Its metadata is a version byte and a time, and perhaps more.
		data, err := base64.StdEncoding.DecodeString(o.Metadata)
		streams = streams || err == nil && len(data) >= 9 && (data[0] == 1 || data[0] == 2)
	})
	if !streams || s.cfg.DropUnclaimedState {
		return nil
	}
	topics, err := s.cluster.topicsByName(ctx)
	if err != nil {
		return err
	}
	changelogs, _ := s.internal()
	for _, topic := range topics {
		if strings.HasSuffix(topic, "-changelog") && changelogs[topic] == 0 && !slices.Contains(s.inputTopics(), topic) {
			return fmt.Errorf("topic %s has state of Kafka Streams that no store of the topology has the name of; give a key-value store that name, or set DropUnclaimedState to go on without it", topic)
		}
	}
	return nil
}

// inherit comes before the first catalog. It makes sure that what the changelogs
// already hold goes with the offsets, and loads the tables that they may lack. It
// returns the backfill of those that are computed from these, if they need one.
func (s *session) inherit(ctx context.Context, recorded, now *catalog, commit func() error) (*graph.Backfill, error) {
	if len(s.cfg.ResumeAt) > 0 && s.cfg.FromSavepoint == "" {
		return nil, job.ErrNoSavepoint
	}
	if err := s.writeHead(ctx); err != nil {
		return nil, err
	}
	if recorded.Origin != "" {
		return nil, nil // The rows are the savepoint's.
	}
	// A start that was interrupted has recorded which stores had rows before it.
	if recorded.Internal == nil || s.cfg.FromSavepoint != "" {
		if err := s.findInherited(ctx, recorded); err != nil {
			return nil, err
		}
	}
	tables := slices.DeleteFunc(s.tableInputs(), func(t tableInput) bool { return t.Global })
	if s.cfg.FromSavepoint != "" || len(tables) == 0 {
		return nil, nil
	}
	loads := make([]tableLoad, len(tables))
	for i, t := range tables {
		var err error
		if loads[i], err = s.planLoad(ctx, t, slices.Contains(recorded.Inherited, t.storeName())); err != nil {
			return nil, err
		}
	}
	backfill, err := s.planDerived(ctx, loads, recorded)
	if err != nil {
		return nil, err
	}
	begun := catalog{Internal: now.Internal, Inherited: recorded.Inherited}
	s.writeDocument(catalogKey, begun)
	for _, load := range loads {
		if err := s.loadTable(ctx, load, commit); err != nil {
			return nil, err
		}
	}
	if backfill == nil {
		return nil, nil
	}
	// It reads the loaded rows back.
	s.writeDocument(catalogKey, begun)
	return backfill, commit()
}

// findInherited lists, in a catalog, the stores whose changelogs have records.
func (s *session) findInherited(ctx context.Context, c *catalog) error {
	for _, st := range slices.Concat(s.stores...) {
		first, err := s.cluster.firstRecord(ctx, nil, s.partitions(st.topic)...)
		if err != nil {
			return err
		}
		if first == nil {
			continue
		}
		switch {
		case s.cfg.FromSavepoint != "":
			return fmt.Errorf("topic %s already has rows, which would be mixed with the savepoint's; choose a new Application", st.topic)
		case s.wrote(ctx, first):
			return s.refuseLostProgress(ctx, c)
		}
		if err := s.checkOffsetsKept(ctx, st); err != nil {
			return err
		}
		if err := s.checkInheritedRows(ctx, st); err != nil {
			return err
		}
		c.Inherited = append(c.Inherited, st.Name)
	}
	return nil
}

// isInstance reports whether a transactional id is that of one of the application's instances.
func (c *Config) isInstance(id string) bool {
	instance, ours := strings.CutPrefix(id, transactionalID(c.Application, ""))
	return ours && instanceID.MatchString(instance)
}
