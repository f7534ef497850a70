package app

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-streams/millrace/kafka/internal/admin"
	"github.com/millrace-streams/millrace/kafka/internal/plan"
	"github.com/millrace-streams/millrace/kafka/internal/txn"
)

// Wrote reports whether a record is known to be from an instance of the application.
func (e *Env) Wrote(ctx context.Context, r *kgo.Record) bool {
	if !r.Attrs.IsTransactional() {
		return false
	}
	writers, _ := e.Cluster.ListTransactions(ctx, []int64{r.ProducerID}, nil) // It is only one more sign.
	for id := range writers {
		if _, ours := txn.InstanceOf(e.Plan.Application, id); ours {
			return true
		}
	}
	return false
}

// StartedMeanwhile reports whether another instance has recorded the metadata.
func (e *Env) StartedMeanwhile(ctx context.Context) (bool, error) {
	if err := e.Progress.CatchUp(ctx, admin.LogEnd); err != nil {
		return false, err
	}
	recorded, err := e.Progress.Metadata()
	return recorded.Fingerprint != "", err
}

// RefuseLostProgress records the refusal, since the signs of an earlier run expire,
// and with it the topics that a reset has to delete.
func (e *Env) RefuseLostProgress(ctx context.Context, recorded *plan.Metadata) error {
	if recorded.Fingerprint == "" && !recorded.Lost {
		if err := e.Progress.WriteDocumentNow(ctx, plan.MetadataKey, plan.Metadata{Internal: e.Plan.NextMetadata(recorded).Internal, Lost: true}); err != nil {
			return err
		}
	}
	return fmt.Errorf("application %q has run before, but its topic %s, or the start of it, has been deleted, and with it the positions, watermarks and clocks that go with its state; %s", e.Plan.Application, e.Progress.Partition.Topic, admin.StartOver)
}
