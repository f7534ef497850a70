package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// checkInheritedRows refuses another program's changelog if the store would read
// one of its rows with zeros for fields that the row does not have.
func (s *session) checkInheritedRows(ctx context.Context, st store) error {
	check := s.Catalog.ForeignCheck(st.Name)
	if check == nil {
		return nil
	}
	places := s.partitions(st.topic)
	starts, startsErr := s.cluster.mustList(ctx, logStart, places...)
	ends, endsErr := s.cluster.mustList(ctx, logEnd, places...)
	if err := worst(startsErr, endsErr); err != nil {
		return err
	}
	for _, at := range places {
		err := s.cluster.scan(ctx, at, starts[at], ends[at], kgo.ReadCommitted(), func(records []*kgo.Record) error {
			for _, r := range records {
				if r.Attrs.IsControl() || r.Value == nil {
					continue
				}
				if err := check(r.Value); err != nil {
					return fmt.Errorf("store %q cannot take over topic %s, partition %d, offset %d: %w", st.Name, st.topic, r.Partition, r.Offset, err)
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
