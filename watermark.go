package millrace

import (
	"time"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Watermark says how event time advances in each partition of a topic. A
// watermark W is the claim that no record below W is still to come; one that
// does come may be late. Apart from [IngressTime], it is a function of the
// partition's records alone, so a replay finds the same records late.
//
// A watermark never falls, even if its kind changes between runs. A record that
// is far ahead of the wall clock does not move it. The zero Watermark makes no
// claim.
type Watermark[K comparable, V any] AnyWatermark

// An AnyWatermark goes by times alone, so it can be assigned to a [Watermark]
// of any types. That spares [MaxDelay] and its like their type arguments.
type AnyWatermark = struct{ kind watermarkKind }

// A watermarkKind checks its settings and fills in a source's.
type watermarkKind interface{ time(s *step, t *task.Timing) }

// MaxDelay returns the Watermark that trails a partition's highest timestamp by d.
func MaxDelay(d time.Duration) AnyWatermark { return AnyWatermark{fixedDelay(d)} }

type fixedDelay time.Duration

func (d fixedDelay) time(s *step, t *task.Timing) {
	t.MaxDelay = s.millis("the topic's MaxDelay", time.Duration(d), 0)
}

// InOrder returns the Watermark of partitions whose timestamps never fall. The
// records that break the promise are counted in [PartitionStatus.Behind], and
// each partition's first is logged with its place.
func InOrder() AnyWatermark { return AnyWatermark{inOrder{}} }

type inOrder struct{}

func (inOrder) time(_ *step, t *task.Timing) { t.MaxDelay, t.InOrder = 0, true }

// IngressTime stamps each record with the time at which it is read, and makes
// the wall clock the watermark. Nothing is ever late and every window closes,
// but a replay gives other times.
func IngressTime() AnyWatermark { return AnyWatermark{ingressTime{}} }

type ingressTime struct{}

func (ingressTime) time(_ *step, t *task.Timing) { t.Ingress = true }

// AdaptiveDelay is like [MaxDelay], but learns from each partition's recent
// records the delay that keeps a share of them on time, such as 0.99. The delay
// is never above limit, and is limit until there are enough records to go by.
func AdaptiveDelay(onTime float64, limit time.Duration) AnyWatermark {
	return AnyWatermark{adaptiveDelay{onTime, limit}}
}

type adaptiveDelay struct {
	onTime float64
	limit  time.Duration
}

func (a adaptiveDelay) time(s *step, _ *task.Timing) {
	if !(a.onTime > 0 && a.onTime < 1) {
		s.buildError("the topic's AdaptiveDelay is to keep a share of %v on time; give one between 0 and 1, such as 0.99", a.onTime)
	}
	s.millis("the limit of the topic's AdaptiveDelay", a.limit, time.Millisecond)
}

// Markers returns the Watermark of a topic whose producer says how far it has
// come. mark returns the watermark that follows a record, or nothing. Markers
// are records like any other, so filter out those that are not events.
func Markers[K comparable, V any](mark func(key K, v V) Optional[time.Time]) Watermark[K, V] {
	if mark == nil {
		return CustomWatermark[K, V, bool](nil)
	}
	return CustomWatermark(func(_ *bool, k K, v V, _ time.Time) Optional[time.Time] { return mark(k, v) })
}

// CustomWatermark is [Markers] with a state for each partition, which starts as
// the zero S and is saved in checkpoints. observe sees every record but
// tombstones and those far ahead of the wall clock, with its event time. For
// replays to agree, it must depend on nothing else.
func CustomWatermark[K comparable, V, S any](observe func(state *S, key K, v V, at time.Time) Optional[time.Time]) Watermark[K, V] {
	custom := customGenerator{of: graph.TypesOf[K, V](), state: types.Of[S]()}
	if observe != nil {
		custom.observe = func(state, k, v types.Ptr, at time.Time) (time.Time, bool) {
			return observe((*S)(state), *(*K)(k), *(*V)(v), at).Get()
		}
	}
	return Watermark[K, V]{&custom}
}

type customGenerator struct {
	of      graph.Types
	state   *types.Type
	observe func(state, k, v types.Ptr, at time.Time) (time.Time, bool)
}

func (*customGenerator) time(*step, *task.Timing) {}

// timing checks the topic's settings of time, and returns them as a source's.
func (t topicSpec) timing(s *step) (timing task.Timing, rule func() task.WatermarkGenerator) {
	timing = task.Timing{MaxDelay: -1, IdleAfter: s.millis("the topic's IdleAfter", t.idleAfter, 0), FollowClock: t.followClock}
	if timing.Watermarked = t.watermark != nil; timing.Watermarked {
		t.watermark.time(s, &timing)
	}
	switch kind := t.watermark.(type) {
	case adaptiveDelay:
		rule = task.Adaptive(kind.onTime, kind.limit.Milliseconds())
	case *customGenerator:
		if kind.of != graph.TypesIn(t.shape()) {
			s.buildError("the Watermark of topic %q was converted from one of other types; give its function the topic's", t.name)
			break
		}
		s.need(kind.observe != nil, "the function of the topic's Watermark")
		rule = task.Custom(state.BoxCodec{Type: kind.state, Codec: watermarkCodec(s, t.name, kind.state)}, kind.observe)
	}
	switch quiet := t.idleAfter != 0 || t.followClock; {
	case timing.Ingress && (quiet || t.time != nil):
		s.buildError("topic %q has IngressTime, which takes all time from the wall clock; remove its Time, IdleAfter and FollowClock, or choose another Watermark", t.name)
	case quiet && !timing.Watermarked:
		s.buildError("topic %q sets IdleAfter or FollowClock, but has no Watermark for them to move; declare one, such as millrace.InOrder()", t.name)
	case t.followClock && t.idleAfter == 0:
		s.buildError("topic %q sets FollowClock without IdleAfter; set IdleAfter to how long the inputs must be quiet first", t.name)
	}
	return timing, rule
}
