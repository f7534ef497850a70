package millrace

import (
	"github.com/millrace-streams/millrace/codec"
	"github.com/millrace-streams/millrace/internal/op"
	"github.com/millrace-streams/millrace/internal/typeinfo"
)

// Streams, groups and windows are each counted, reduced or aggregated. These
// three functions claim the store for that, and say how to fold.

func counting[K comparable, V any](s *step, store declaration[K, int64]) (op.Spec[K, int64], op.Fold[K, V, int64]) {
	return store.claim(s, nil), op.Fold[K, V, int64]{
		First:  func(K, V) int64 { return 1 },
		Add:    func(_ K, n int64, _ V) int64 { return n + 1 },
		Remove: func(_ K, n int64, _ V) int64 { return n - 1 },
		Merge:  func(_ K, a, b int64) int64 { return a + b },
	}
}

func reducing[K comparable, V any](s *step, store declaration[K, V], inherited codec.Codec[V], add func(K, V, V) V) (op.Spec[K, V], op.Fold[K, V, V]) {
	s.need(add != nil, "add")
	spec := store.claim(s, inherited)
	spec.Clone = store.cloner(s)
	// The first value becomes the accumulator, and other operators share it.
	return spec, op.Fold[K, V, V]{
		First: func(_ K, v V) V { return spec.Copy(v) }, Add: isolated(add, spec.Clone), Merge: store.merge,
		Clone: spec.Clone, Skips: &s.graph.SkipsFailures,
	}
}

func aggregating[K comparable, V, A any](s *step, store declaration[K, A], add func(K, A, V) A) (op.Spec[K, A], op.Fold[K, V, A]) {
	s.need(add != nil, "add")
	spec := store.claim(s, nil)
	spec.Clone = store.cloner(s)
	add = isolated(add, spec.Clone)
	first := func(k K, v V) (acc A) {
		if store.Initial != nil {
			acc = store.Initial()
		}
		return add(k, acc, v)
	}
	return spec, op.Fold[K, V, A]{First: first, Add: add, Merge: store.merge, Clone: spec.Clone, Skips: &s.graph.SkipsFailures}
}

// isolated returns add, given a copy of each value if the accumulator could keep a
// part of it and later change that. Other operators share the value. clone is that
// of the accumulator, if it is known.
func isolated[K comparable, V, A any](add func(K, A, V) A, clone func(A) A) func(K, A, V) A {
	copyValue, _ := any(clone).(func(V) V)
	if copyValue == nil && typeinfo.MayShare[A, V]() {
		copyValue = typeinfo.PartialCloner[V]()
	}
	if copyValue == nil {
		return add
	}
	return func(k K, acc A, v V) A { return add(k, acc, copyValue(v)) }
}
