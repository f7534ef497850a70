package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/internal/checkpoint"
	"github.com/millrace-streams/millrace/internal/job"
	"github.com/millrace-streams/millrace/internal/task"
)

// A Listing is the partitions of one source, and how far each has been read.
type Listing struct {
	Partitions []checkpoint.Input

	// Discovering says that more may appear.
	Discovering bool

	// unsaved says that the positions are the source's own choice. Asking it again could
	// give later ones, so they have to be committed before anything is read.
	unsaved bool
}

// Saved returns what a checkpoint or savepoint has of a topic.
func Saved(m *checkpoint.Manifest, topic string) Listing {
	saved := Listing{Discovering: slices.Contains(m.Discovering, topic)}
	for _, in := range m.Inputs {
		if in.Topic == topic {
			saved.Partitions = append(saved.Partitions, in)
		}
	}
	return saved
}

// Empty reports whether nothing is known of the source.
func (l Listing) Empty() bool { return len(l.Partitions) == 0 && !l.Discovering }

// Origins describes the partitions of a Listing of s.
func (s *Source) Origins(l Listing) []task.Origin {
	origins := make([]task.Origin, len(l.Partitions))
	for i, in := range l.Partitions {
		origins[i] = s.Origin(in.Partition)
	}
	return origins
}

// ListOptions say how [Source.List] treats what has been saved.
type ListOptions struct {
	Finished      bool   // the job has, so that even a source that it has never read cannot count
	DropUnclaimed bool   // as in the runtimes' Configs
	Afresh        string // the runtime's way to start over, for errors
}

// List returns where a run starts in the source, once it has made sure that going on
// from what is saved would pass over nothing.
func (s *Source) List(ctx context.Context, saved Listing, o ListOptions) (now Listing, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("input %q: %w", s.Topic, err)
		}
	}()
	// The end of an input has closed every window, so it cannot be taken back.
	ended := (!saved.Empty() || o.Finished) && !saved.Discovering && !slices.ContainsFunc(saved.Partitions, func(in checkpoint.Input) bool { return !in.Done })

	// The start comes first, so that a partition that appears in between is read whole.
	var starts map[string]string
	if starter, ok := s.Inner.(connector.Starter); ok && saved.Empty() && !ended {
		if starts, err = starter.StartPositions(ctx); err != nil {
			return now, err
		}
		now.unsaved = len(starts) > 0 || s.discoverEvery() > 0
	}
	_, discoverer := s.Inner.(connector.Discoverer)
	discovers := s.discoverEvery() > 0
	names, err := s.Partitions(ctx)
	if err != nil {
		return now, err
	}
	fresh, err := distinct(names)
	if err != nil {
		return now, err
	}
	if len(names) == 0 && !discovers && (!discoverer || saved.Empty() && !ended) {
		return now, errors.New("its source has no partitions; give it at least one")
	}

	now.Discovering, now.Partitions = discovers && !ended, make([]checkpoint.Input, len(names))
	for i, name := range names {
		now.Partitions[i] = checkpoint.Input{Topic: s.Topic, Partition: name, Position: starts[name]}
	}
	for _, in := range saved.Partitions {
		switch i, listed := fresh[in.Partition]; {
		case listed:
			now.Partitions[i], err = in, s.checkListed(ctx, in, len(names), o)
		case discoverer && in.Done: // A running discovery forgets it.
			now.Partitions = append(now.Partitions, in)
		case !discovers && !saved.Discovering:
			err = inputChanged(o.Afresh, "the job was reading %s, and is now given %s", in.Partition, sample(names))
		case !in.Done && !o.DropUnclaimed:
			// Only the source can tell whether rows have gone with it.
			if now.Partitions, err = append(now.Partitions, in), s.Try(ctx, in.Partition, in.Position); err != nil {
				err = fmt.Errorf("partition %s has gone before its end was read: %w; set DropUnclaimedState to go on without it", in.Partition, err)
			}
		}
		if delete(fresh, in.Partition); err != nil {
			return now, err
		}
	}
	if ended && len(fresh) > 0 {
		first := slices.Min(slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, isNew := fresh[name]; return !isNew }))
		return now, inputChanged(o.Afresh, "%s is new since the input was read to its end", first)
	}
	return now, nil
}

// distinct returns the index of each name.
func distinct(names []string) (map[string]int, error) {
	indexes := make(map[string]int, len(names))
	for i, name := range names {
		if _, twice := indexes[name]; twice {
			return nil, fmt.Errorf("its source has two partitions named %q; give each its own name", name)
		}
		indexes[name] = i
	}
	return indexes, nil
}

func (s *Source) checkListed(ctx context.Context, in checkpoint.Input, partitions int, o ListOptions) error {
	switch {
	case in.Done:
		grown, err := s.grown(ctx, in)
		if grown && err == nil {
			return inputChanged(o.Afresh, "%s has grown since it was read to its end", in.Partition)
		}
		return err
	case in.Position != "" && s.Pooled(partitions):
		// A pool would come upon a change only after more had been committed.
		return s.Try(ctx, in.Partition, in.Position)
	}
	return nil
}

// TryAll opens each partition that has not ended at its position, and closes it again.
func (s *Source) TryAll(ctx context.Context, l Listing) error {
	for _, in := range l.Partitions {
		if in.Done {
			continue
		}
		if err := s.Try(ctx, in.Partition, in.Position); err != nil {
			return fmt.Errorf("input %q: %w", s.Topic, err)
		}
	}
	return nil
}

// sample lists the first few names.
func sample(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// Resume returns where the source goes on in a job that starts from a savepoint, which
// either runtime may have taken. points are those of ResumeAt.
func (s *Source) Resume(ctx context.Context, m *checkpoint.Manifest, points map[string]job.ResumePoint) (Listing, error) {
	saved := Saved(m, s.Topic)
	offsets := m.Runtime != "" && slices.ContainsFunc(saved.Partitions, func(in checkpoint.Input) bool { return !in.Bound })
	kafka, readsKafka := s.Inner.(kafkaSource)
	switch point, given := points[s.Topic]; {
	case !given && offsets:
		if l, ok := s.fromOffsets(saved); ok {
			return l, nil
		}
		return Listing{}, job.NeedsResume(s.Topic, "its saved positions are Kafka's offsets")
	case !given:
		for i := range saved.Partitions {
			saved.Partitions[i].Bound = false
		}
		return saved, nil
	case !saved.Empty() && !offsets:
		return Listing{}, job.NeedlessResume(s.Topic)
	case readsKafka:
		return s.resumeKafka(ctx, kafka, point)
	case point.End || !point.Time.IsZero():
		return Listing{}, fmt.Errorf("input %q: only Kafka can resume at an end or a time; give ResumeAt millrace.FromStart or millrace.FromOffsets", s.Topic)
	case point.Offsets != nil:
		return s.skipRows(ctx, point.Offsets)
	}
	return Listing{}, nil
}

// skipRows returns the positions after so many rows of each partition.
func (s *Source) skipRows(ctx context.Context, rows []int64) (l Listing, _ error) {
	names, err := s.Partitions(ctx)
	if err != nil {
		return l, fmt.Errorf("input %q: %w", s.Topic, err)
	}
	if len(names) != len(rows) {
		return l, fmt.Errorf("input %q has %d partitions, and ResumeAt has %d offsets; give one for each", s.Topic, len(names), len(rows))
	}
	for i, name := range names {
		l.Partitions = append(l.Partitions, checkpoint.Input{Topic: s.Topic, Partition: name, Skip: int(rows[i])})
	}
	return l, nil
}
