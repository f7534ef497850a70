package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/checkpoint"
)

// A ResumePoint is a parsed [millrace.Resume]. The zero value is the start.
type ResumePoint struct {
	End     bool
	Time    time.Time
	Offsets []int64
}

// ParseResume does not repeat the text in its error, since it may be a setting's.
func ParseResume(text millrace.Resume) (point ResumePoint, _ error) {
	switch text {
	case millrace.FromStart, "earliest":
		return ResumePoint{}, nil
	case millrace.FromEnd, "latest":
		return ResumePoint{End: true}, nil
	}
	if at, err := time.Parse(time.RFC3339Nano, string(text)); err == nil && at.Unix() >= 0 {
		return ResumePoint{Time: at}, nil
	}
	for number := range strings.SplitSeq(string(text), "/") {
		offset, err := strconv.ParseInt(number, 10, 64)
		if err != nil || offset < 0 {
			return ResumePoint{}, errors.New("use start, end, a time since 1970 such as 2025-03-03T10:00:00Z, or an offset for each partition such as 10/0/25")
		}
		point.Offsets = append(point.Offsets, offset)
	}
	return point, nil
}

// IsStart reports whether the point passes over nothing.
func (p ResumePoint) IsStart() bool { return !p.End && p.Time.IsZero() && p.Offsets == nil }

// clockSlack is how far ahead of this machine's clock a time may be and still mean now.
const clockSlack = time.Minute

// Resolve returns the offset at which each partition of a Kafka topic starts, given
// their first offsets and their ends. byTime asks the brokers for each partition's
// first record at or after a time, which is negative if it has none.
func (p ResumePoint) Resolve(firsts, ends []int64, byTime func(millis int64) ([]int64, error)) ([]int64, error) {
	switch {
	case p.IsStart():
		return firsts, nil
	case p.End:
		return ends, nil
	case p.Offsets == nil:
		offsets, err := byTime(p.Time.Add(time.Millisecond - 1).UnixMilli())
		if err != nil {
			return nil, err
		}
		for i := range offsets {
			if offsets[i] >= 0 {
				continue
			}
			if time.Until(p.Time) > clockSlack {
				return nil, fmt.Errorf("the time %s is in the future, so the records until then would be read too; give a time that has passed, or millrace.FromEnd", p.Time.Format(time.RFC3339))
			}
			offsets[i] = ends[i]
		}
		return offsets, nil
	case len(p.Offsets) != len(ends):
		return nil, fmt.Errorf("the topic has %d partitions, and there are %d offsets; give one for each", len(ends), len(p.Offsets))
	}
	for i, offset := range p.Offsets {
		if offset < firsts[i] || offset > ends[i] {
			return nil, fmt.Errorf("partition %d has no offset %d; give one from its start, %d, to its end, %d", i, offset, firsts[i], ends[i])
		}
	}
	return p.Offsets, nil
}

// ErrNoSavepoint refuses a new embedded job whose ResumeAt would have no effect.
var ErrNoSavepoint = errors.New("in the embedded runtime, ResumeAt is only for a start from a savepoint; set FromSavepoint too, or leave ResumeAt out")

// ResumePoints parses a Config's ResumeAt for a savepoint, and makes sure that
// neither has a topic other than those that the topology reads.
func ResumePoints(resumeAt map[string]millrace.Resume, m *checkpoint.Manifest, topics []string, dropUnclaimed bool) (map[string]ResumePoint, error) {
	points, err := ParseResumeAt(resumeAt, topics)
	return points, errors.Join(err, CheckInputs(m, topics, dropUnclaimed))
}

// ParseResumeAt parses a Config's ResumeAt, which may have only the topics that the topology reads.
func ParseResumeAt(resumeAt map[string]millrace.Resume, topics []string) (map[string]ResumePoint, error) {
	points := map[string]ResumePoint{}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(resumeAt)) {
		var err error
		if points[topic], err = ParseResume(resumeAt[topic]); err != nil {
			errs = append(errs, fmt.Errorf("ResumeAt has %q for input %q; %w", resumeAt[topic], topic, err))
		}
		if !slices.Contains(topics, topic) {
			errs = append(errs, fmt.Errorf("ResumeAt has %q, which the topology does not read; it reads %s", topic, strings.Join(topics, ", ")))
		}
	}
	return points, errors.Join(errs...)
}

// CheckInputs makes sure that m has positions only in the topics that the topology
// reads. A topic that came back, or was only renamed, would be read twice.
func CheckInputs(m *checkpoint.Manifest, topics []string, dropUnclaimed bool) error {
	for _, in := range m.Inputs {
		if !dropUnclaimed && !slices.Contains(topics, in.Topic) {
			return fmt.Errorf("the saved state has a position in topic %q, which the topology does not read; give the topic its old name, or set DropUnclaimedState to forget how far it was read", in.Topic)
		}
	}
	return nil
}

// NeedsResume refuses an input whose saved position does not apply, for a reason.
func NeedsResume(topic, reason string) error {
	return fmt.Errorf("input %q: %s, so it is not known which of its records the state has had; say where it resumes in ResumeAt (the setting execution.savepoint.resume-at), such as millrace.FromStart if it has only new records", topic, reason)
}

// NeedlessResume refuses a ResumeAt that is left over from an earlier move, and
// would repeat records or pass over them.
func NeedlessResume(topic string) error {
	return fmt.Errorf("input %q: the savepoint says where it resumes, and so does ResumeAt; leave it out of ResumeAt, or drop the saved position with savepoint.Draft.Rewind", topic)
}
