//go:build go1.27

package millrace

import "context"

// From Go 1.27 on, a method can have type parameters, so operators can be chained.
//
// Every method here has one, if only for its store: Go compiles a method that has
// none for each Stream or Table of a program, called or not. No method can wrap its
// receiver's K or V, as in Windowed[K], since Go refuses that as an instantiation cycle.

// Map is [Map] as a method.
func (s Stream[K, V]) Map[W any](f func(K, V) W, options ...Option) Stream[K, W] {
	return Map(s, f, options...)
}

// FlatMap is [FlatMap] as a method.
func (s Stream[K, V]) FlatMap[W any](f func(K, V) []W, options ...Option) Stream[K, W] {
	return FlatMap(s, f, options...)
}

// Rekey is [Rekey] as a method.
func (s Stream[K, V]) Rekey[K2 comparable](key func(K, V) K2, options ...Option) Stream[K2, V] {
	return Rekey(s, key, options...)
}

// TryMap is [TryMap] as a method.
func (s Stream[K, V]) TryMap[W any](f func(context.Context, K, V) (W, error), options ...Option) Stream[K, W] {
	return TryMap(s, f, options...)
}

// TryFlatMap is [TryFlatMap] as a method.
func (s Stream[K, V]) TryFlatMap[W any](f func(context.Context, K, V) ([]W, error), options ...Option) Stream[K, W] {
	return TryFlatMap(s, f, options...)
}

// AsyncMap is [AsyncMap] as a method.
func (s Stream[K, V]) AsyncMap[W any](async Async, f func(context.Context, K, V) (W, error), options ...Option) Stream[K, W] {
	return AsyncMap(s, async, f, options...)
}

// Count is [Count] as a method.
func (s Stream[K, V]) Count[S TableStore[K, int64]](store S, options ...Option) Table[K, int64] {
	return Count(s, store, options...)
}

// Reduce is [Reduce] as a method.
func (s Stream[K, V]) Reduce[S TableStore[K, V]](store S, add func(key K, total, v V) V, options ...Option) Table[K, V] {
	return Reduce(s, store, add, options...)
}

// Aggregate is [Aggregate] as a method.
func (s Stream[K, V]) Aggregate[A any](store TableStore[K, A], add func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	return Aggregate(s, store, add, options...)
}

// Summarize is [Summarize] as a method.
func (s Stream[K, V]) Summarize[R any](store TableStore[K, R], with Aggregator[V, R], options ...Option) Table[K, R] {
	return Summarize(s, store, with, options...)
}

// SummarizeOver is [SummarizeOver] as a method.
func (s Stream[K, V]) SummarizeOver[A, R any](frame Frame, store Store[K, A], with Aggregator[V, A], result func(key K, v V, aggregate A) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	return SummarizeOver(s, frame, store, with, result, options...)
}

// AggregateOver is [AggregateOver] as a method.
func (s Stream[K, V]) AggregateOver[A, R any](frame Frame, store Store[K, A], with Accumulation[K, V, A], result func(key K, v V, acc A) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	return AggregateOver(s, frame, store, with, result, options...)
}

// WithPrevious is [WithPrevious] as a method.
func (s Stream[K, V]) WithPrevious[R any](result func(key K, v V, previous Optional[V]) R, options ...Option) (results Stream[K, R], late Stream[K, V]) {
	return WithPrevious(s, result, options...)
}

// MatchPattern is [MatchPattern] as a method.
func (s Stream[K, V]) MatchPattern[R any](p Pattern[V], result func(key K, m Match[V]) R, options ...Option) (matches, timedOut Stream[K, R], late Stream[K, V]) {
	return MatchPattern(s, p, result, options...)
}

// ToTable is [ToTable] as a method.
func (s Stream[K, V]) ToTable[S TableStore[K, V]](store S, options ...Option) Table[K, V] {
	return ToTable(s, store, options...)
}

// Latest is [Latest] as a method.
func (s Stream[K, V]) Latest[S Store[K, V]](store S, options ...Option) Table[K, V] {
	return Latest(s, Store[K, V](store), options...)
}

// Deduplicate is [Deduplicate] as a method.
func (s Stream[K, V]) Deduplicate[D Deduplication](how D, options ...Option) (unique, late Stream[K, V]) {
	return Deduplicate(s, Deduplication(how), options...)
}

// DeduplicateBy is [DeduplicateBy] as a method.
func (s Stream[K, V]) DeduplicateBy[ID comparable](id func(K, V) ID, how Deduplication, options ...Option) (unique, late Stream[K, V]) {
	return DeduplicateBy(s, id, how, options...)
}

// JoinTable is [JoinTable] as a method.
func (s Stream[K, V]) JoinTable[W, R any](t Table[K, W], join func(key K, v V, row W) R, options ...JoinOption) Stream[K, R] {
	return JoinTable(s, t, join, options...)
}

// LeftJoinTable is [LeftJoinTable] as a method.
func (s Stream[K, V]) LeftJoinTable[W, R any](t Table[K, W], join func(key K, v V, row Optional[W]) R, options ...JoinOption) Stream[K, R] {
	return LeftJoinTable(s, t, join, options...)
}

// JoinGlobal is [JoinGlobal] as a method.
func (s Stream[K, V]) JoinGlobal[G comparable, W, R any](g GlobalTable[G, W], key func(K, V) G, join func(key K, v V, row W) R, options ...Option) Stream[K, R] {
	return JoinGlobal(s, g, key, join, options...)
}

// LeftJoinGlobal is [LeftJoinGlobal] as a method.
func (s Stream[K, V]) LeftJoinGlobal[G comparable, W, R any](g GlobalTable[G, W], key func(K, V) Optional[G], join func(key K, v V, row Optional[W]) R, options ...Option) Stream[K, R] {
	return LeftJoinGlobal(s, g, key, join, options...)
}

// JoinLookup is [JoinLookup] as a method.
func (s Stream[K, V]) JoinLookup[G comparable, W, R any](in Lookup[G, W], key func(K, V) G, join func(key K, v V, row W) R, options ...Option) Stream[K, R] {
	return JoinLookup(s, in, key, join, options...)
}

// LeftJoinLookup is [LeftJoinLookup] as a method.
func (s Stream[K, V]) LeftJoinLookup[G comparable, W, R any](in Lookup[G, W], key func(K, V) Optional[G], join func(key K, v V, row Optional[W]) R, options ...Option) Stream[K, R] {
	return LeftJoinLookup(s, in, key, join, options...)
}

// Join is [JoinStreams] as a method.
func (s Stream[K, V]) Join[W, R any](right Stream[K, W], within Within, join func(key K, l V, r W) R, options ...Option) (joined Stream[K, R], lateLeft Stream[K, V], lateRight Stream[K, W]) {
	return JoinStreams(s, right, within, join, options...)
}

// LeftJoin is [LeftJoinStreams] as a method.
func (s Stream[K, V]) LeftJoin[W, R any](right Stream[K, W], within Within, join func(key K, l V, r Optional[W]) R, options ...Option) (joined Stream[K, R], lateLeft Stream[K, V], lateRight Stream[K, W]) {
	return LeftJoinStreams(s, right, within, join, options...)
}

// OuterJoin is [OuterJoinStreams] as a method.
func (s Stream[K, V]) OuterJoin[W, R any](right Stream[K, W], within Within, join func(key K, l Optional[V], r Optional[W]) R, options ...Option) (joined Stream[K, R], lateLeft Stream[K, V], lateRight Stream[K, W]) {
	return OuterJoinStreams(s, right, within, join, options...)
}

// Map is [MapTable] as a method.
func (t Table[K, V]) Map[W any](f func(K, V) W, options ...Option) Table[K, W] {
	return MapTable(t, f, options...)
}

// Materialize is [Materialize] as a method.
func (t Table[K, V]) Materialize[S TableStore[K, V]](store S, options ...Option) Table[K, V] {
	return Materialize(t, store, options...)
}

// GroupBy is [GroupBy] as a method.
func (t Table[K, V]) GroupBy[G comparable, W any](by func(K, V) (G, W), options ...Option) Groups[G, W] {
	return GroupBy(t, by, options...)
}

// Join is [JoinTables] as a method.
func (t Table[K, V]) Join[W, R any](right Table[K, W], join func(key K, l V, r W) R, options ...Option) Table[K, R] {
	return JoinTables(t, right, join, options...)
}

// LeftJoin is [LeftJoinTables] as a method.
func (t Table[K, V]) LeftJoin[W, R any](right Table[K, W], join func(key K, l V, r Optional[W]) R, options ...Option) Table[K, R] {
	return LeftJoinTables(t, right, join, options...)
}

// OuterJoin is [OuterJoinTables] as a method.
func (t Table[K, V]) OuterJoin[W, R any](right Table[K, W], join func(key K, l Optional[V], r Optional[W]) R, options ...Option) Table[K, R] {
	return OuterJoinTables(t, right, join, options...)
}

// JoinForeignKey is [JoinForeignKey] as a method.
func (t Table[K, V]) JoinForeignKey[F comparable, W, R any](right Table[F, W], foreignKey func(K, V) Optional[F], join func(key K, l V, r W) R, options ...Option) Table[K, R] {
	return JoinForeignKey(t, right, foreignKey, join, options...)
}

// LeftJoinForeignKey is [LeftJoinForeignKey] as a method.
func (t Table[K, V]) LeftJoinForeignKey[F comparable, W, R any](right Table[F, W], foreignKey func(K, V) Optional[F], join func(key K, l V, r Optional[W]) R, options ...Option) Table[K, R] {
	return LeftJoinForeignKey(t, right, foreignKey, join, options...)
}

// SemiJoinOn is [SemiJoinTablesOn] as a method.
func (t Table[K, V]) SemiJoinOn[KR, C comparable, W any](right Table[KR, W], on func(K, V) C, rightOn func(KR, W) C, options ...Option) Table[K, V] {
	return SemiJoinTablesOn(t, right, on, rightOn, options...)
}

// AntiJoinOn is [AntiJoinTablesOn] as a method.
func (t Table[K, V]) AntiJoinOn[KR, C comparable, W any](right Table[KR, W], on func(K, V) C, rightOn func(KR, W) C, options ...Option) Table[K, V] {
	return AntiJoinTablesOn(t, right, on, rightOn, options...)
}

// Count is [CountGroups] as a method.
func (g Groups[K, V]) Count[S TableStore[K, int64]](store S, options ...Option) Table[K, int64] {
	return CountGroups(g, store, options...)
}

// Reduce is [ReduceGroups] as a method.
func (g Groups[K, V]) Reduce[S TableStore[K, V]](store S, add, remove func(key K, total, v V) V, options ...Option) Table[K, V] {
	return ReduceGroups(g, store, add, remove, options...)
}

// Aggregate is [AggregateGroups] as a method.
func (g Groups[K, V]) Aggregate[A any](store TableStore[K, A], add, remove func(key K, acc A, v V) A, options ...Option) Table[K, A] {
	return AggregateGroups(g, store, add, remove, options...)
}

// Summarize is [SummarizeGroups] as a method.
func (g Groups[K, V]) Summarize[R any](store TableStore[K, R], with Aggregator[V, R], options ...Option) Table[K, R] {
	return SummarizeGroups(g, store, with, options...)
}
