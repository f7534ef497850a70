// Package takeover lets an application's first start go on from the offsets and
// changelogs of another program, such as Kafka Streams.
package takeover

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
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/kafka/internal/app"
	"github.com/millrace-streams/millrace/kafka/internal/bulk"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
)

type takeover struct{ *app.Env }

// Check is for an application's first start, which may take over from
// Kafka Streams. That one's changelogs and offsets will do as they are. What it has
// left in a repartition topic, or in a store of another kind, will not.
func Check(ctx context.Context, env *app.Env, recorded *plan.Metadata) error {
	tk := takeover{env}
	committed, err := tk.Cluster.GroupOffsets(ctx)
	if err != nil {
		return err
	}
	_, shuffles := tk.Plan.InternalTopics()
	names := slices.Collect(maps.Keys(shuffles))
	for topic := range committed {
		if strings.HasPrefix(topic, tk.Plan.Application+"-") && strings.HasSuffix(topic, "-repartition") && !slices.Contains(tk.Plan.InputTopics(), topic) {
			names = append(names, topic)
		}
	}
	others := map[string]plan.Store{}
	for _, st := range slices.Concat(tk.Plan.StageStores...) {
		if st.Key == nil && tk.Settings.FromSavepoint == "" {
			names, others[st.Changelog] = append(names, st.Changelog), st
		}
	}
	topics, err := tk.Cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		tps := admin.Partitions(topic, topics[topic].Partitions)
		committed, err := tk.Cluster.Committed(ctx, tps...)
		if err != nil {
			return err
		}
		unread, err := tk.Cluster.FirstRecord(ctx, committed, tps...)
		if err != nil {
			return err
		}
		if unread == nil {
			continue
		}
		// Another instance may have started meanwhile, and then they are its records.
		if started, err := tk.StartedMeanwhile(ctx); err != nil || started {
			return err
		}
		// So are those of a takeover that has begun to fill its stores.
		if _, ok := others[topic]; ok {
			begun, err := tk.Progress.Metadata()
			if err != nil {
				return err
			}
			if begun.Internal != nil && !begun.Lost {
				continue
			}
		}
		if tk.Wrote(ctx, unread) {
			return tk.RefuseLostProgress(ctx, recorded)
		}
		if st, ok := others[topic]; ok {
			return fmt.Errorf("topic %s has rows of another program, such as Kafka Streams, and only a key-value store can be taken over; give store %q another name and set DropUnclaimedState, to start it empty, or choose another Application", topic, st.Name)
		}
		return fmt.Errorf("topic %s has unprocessed records of another program, such as Kafka Streams, which Millrace cannot read; pause the input, run that program until its group has no lag, and stop it again, or choose another Application", topic)
	}
	return tk.checkUnclaimed(ctx, committed)
}

// checkOffsetsKept refuses a changelog that is later than the start of an input
// when the group has no offsets, as after they have expired. The input would be
// read on top of rows that may have had it.
func (tk takeover) checkOffsetsKept(ctx context.Context, st plan.Store) error {
	var inputs []admin.TopicPartition
	for _, stage := range tk.Plan.Stages {
		for _, in := range stage.Inputs {
			if !in.Global {
				inputs = append(inputs, tk.Plan.Partitions(in.Topic)...)
			}
		}
	}
	committed, err := tk.Cluster.AwaitCommitted(ctx, inputs...)
	if err != nil || slices.ContainsFunc(inputs, func(tp admin.TopicPartition) bool { return committed[tp].Offset >= 0 }) {
		return err
	}
	var earliest *kgo.Record
	for _, tp := range inputs {
		first, err := tk.Cluster.FirstRecord(ctx, nil, tp)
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
	found, err := tk.Cluster.AwaitOffsets(ctx, admin.OffsetSpec{Timestamp: max(earliest.Timestamp.UnixMilli(), 0) + 1}, tk.Plan.Partitions(st.Changelog)...)
	if err != nil {
		return err
	}
	from := map[admin.TopicPartition]admin.CommittedOffset{}
	for tp, offset := range found {
		if offset >= 0 {
			from[tp] = admin.CommittedOffset{Offset: offset}
		}
	}
	later, err := tk.Cluster.FindRecord(ctx, from, slices.Collect(maps.Keys(from)), func(r *kgo.Record) bool { return r.Timestamp.After(earliest.Timestamp) })
	if later == nil {
		return err
	}
	return fmt.Errorf("topic %s has rows that are later than the start of input %q, and the group %s has no offsets to say how much of it they have had; set them with kafka-consumer-groups.sh --reset-offsets, or choose another Application", st.Changelog, earliest.Topic, tk.Plan.Application)
}

// checkUnclaimed refuses to go on from Kafka Streams' offsets without some of its state.
func (tk takeover) checkUnclaimed(ctx context.Context, committed kadm.OffsetResponses) error {
	streams := false
	committed.Each(func(o kadm.OffsetResponse) {
		// Its metadata is a version byte and a time, and perhaps more.
		data, err := base64.StdEncoding.DecodeString(o.Metadata)
		streams = streams || err == nil && len(data) >= 9 && (data[0] == 1 || data[0] == 2)
	})
	if !streams || tk.Settings.DropUnclaimedState {
		return nil
	}
	topics, err := app.TopicsByName(ctx, tk.Cluster)
	if err != nil {
		return err
	}
	changelogs, _ := tk.Plan.InternalTopics()
	for _, topic := range topics {
		if strings.HasSuffix(topic, "-changelog") && changelogs[topic] == 0 && !slices.Contains(tk.Plan.InputTopics(), topic) {
			return fmt.Errorf("topic %s has state of Kafka Streams that no store of the topology has the name of; give a key-value store that name, or set DropUnclaimedState to go on without it", topic)
		}
	}
	return nil
}

// Run comes before any metadata is recorded. It makes sure that what the changelogs
// already hold goes with the offsets, and loads the tables that they may lack, or that
// start late. It returns the backfill of those that are computed from these, if they need one.
func Run(ctx context.Context, env *app.Env, tx bulk.Transaction, recorded, now *plan.Metadata) (*graph.Backfill, error) {
	tk := takeover{env}
	if err := tk.Progress.WriteHead(ctx); err != nil {
		return nil, err
	}
	if recorded.Origin != "" {
		return nil, nil // The rows are the savepoint's.
	}
	// A start that was interrupted has recorded which stores had rows before it.
	if recorded.Internal == nil || tk.Settings.FromSavepoint != "" {
		if err := tk.findTakenOver(ctx, recorded); err != nil {
			return nil, err
		}
	}
	tables := slices.DeleteFunc(tk.Plan.TableInputs(), func(t plan.TableInput) bool { return t.Global })
	if tk.Settings.FromSavepoint != "" || len(tables) == 0 {
		return nil, nil
	}
	loads := make([]tableLoad, len(tables))
	for i, t := range tables {
		var err error
		if loads[i], err = tk.planLoad(ctx, t, now.Starts[t.Topic], slices.Contains(recorded.TakenOver, t.StoreName())); err != nil {
			return nil, err
		}
	}
	fill, err := tk.planDerived(ctx, loads, recorded)
	if err != nil {
		return nil, err
	}
	begun := plan.Metadata{Internal: now.Internal, TakenOver: recorded.TakenOver}
	tx.Producer.WriteDocument(plan.MetadataKey, begun)
	for _, load := range loads {
		if err := tk.loadTable(ctx, tx, load); err != nil {
			return nil, err
		}
	}
	if fill == nil {
		return nil, nil
	}
	// It reads the loaded rows back.
	tx.Producer.WriteDocument(plan.MetadataKey, begun)
	return fill, tx.Commit()
}

// findTakenOver lists in m the stores whose changelogs have records.
func (tk takeover) findTakenOver(ctx context.Context, m *plan.Metadata) error {
	for _, st := range slices.Concat(tk.Plan.StageStores...) {
		first, err := tk.Cluster.FirstRecord(ctx, nil, tk.Plan.Partitions(st.Changelog)...)
		if err != nil {
			return err
		}
		if first == nil {
			continue
		}
		switch {
		case tk.Settings.FromSavepoint != "":
			return fmt.Errorf("topic %s already has rows, which would be mixed with the savepoint's; choose a new Application", st.Changelog)
		case tk.Wrote(ctx, first):
			return tk.RefuseLostProgress(ctx, m)
		}
		if err := tk.checkOffsetsKept(ctx, st); err != nil {
			return err
		}
		if err := tk.checkTakenOverRows(ctx, st); err != nil {
			return err
		}
		m.TakenOver = append(m.TakenOver, st.Name)
	}
	return nil
}

// checkTakenOverRows refuses another program's changelog if the store would read
// one of its rows with zeros for fields that the row does not have.
func (tk takeover) checkTakenOverRows(ctx context.Context, st plan.Store) error {
	check := tk.Plan.Catalog.ForeignCheck(st.Name)
	if check == nil {
		return nil
	}
	tps := tk.Plan.Partitions(st.Changelog)
	starts, ends, err := tk.Cluster.AwaitRange(ctx, tps...)
	if err != nil {
		return err
	}
	for _, tp := range tps {
		err := tk.Cluster.Scan(ctx, tp, starts[tp], ends[tp], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			for _, r := range records {
				if r.Attrs.IsControl() || r.Value == nil {
					continue
				}
				if err := check(r.Value); err != nil {
					return fmt.Errorf("store %q cannot take over topic %s, partition %d, offset %d: %w", st.Name, st.Changelog, r.Partition, r.Offset, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
