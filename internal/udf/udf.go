// Package udf wraps users' functions so that the engine can call them without their types.
//
// It is nearly all the code that Go compiles again for each of a program's types, so
// each wrapper is as small as it can be. They convert pointers by hand, because calls
// of other functions are seldom inlined in the package that instantiates them.
//
// A wrapper sets its result only once the function has returned, so the result may be
// one of the arguments. The wrapper of a nil function is nil.
package udf

import (
	"context"
	"reflect"
	"time"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// A Func0 wraps a function with no arguments and one result.
type Func0 = func(result types.Ptr)

// A Func1 wraps one with one argument.
type Func1 = func(result, a types.Ptr)

// A Func2 wraps one with two.
type Func2 = func(result, a, b types.Ptr)

// A Func3 wraps one with three.
type Func3 = func(result, a, b, c types.Ptr)

// Of0 wraps f.
func Of0[R any](f func() R) Func0 {
	if f == nil {
		return nil
	}
	return func(result types.Ptr) { *(*R)(result) = f() }
}

// Of1 wraps f.
func Of1[A, R any](f func(A) R) Func1 {
	if f == nil {
		return nil
	}
	return func(result, a types.Ptr) { *(*R)(result) = f(*(*A)(a)) }
}

// Of2 wraps f.
func Of2[A, B, R any](f func(A, B) R) Func2 {
	if f == nil {
		return nil
	}
	return func(result, a, b types.Ptr) { *(*R)(result) = f(*(*A)(a), *(*B)(b)) }
}

// Of3 wraps f.
func Of3[A, B, C, R any](f func(A, B, C) R) Func3 {
	if f == nil {
		return nil
	}
	return func(result, a, b, c types.Ptr) { *(*R)(result) = f(*(*A)(a), *(*B)(b), *(*C)(c)) }
}

// A Pair wraps a function of two arguments with two results.
type Pair = func(first, second, a, b types.Ptr)

// OfPair wraps f.
func OfPair[A, B, R, S any](f func(A, B) (R, S)) Pair {
	if f == nil {
		return nil
	}
	return func(first, second, a, b types.Ptr) { *(*R)(first), *(*S)(second) = f(*(*A)(a), *(*B)(b)) }
}

// Times wraps a function that gives a value's event time, as a [task.Source]'s Times.
func Times[V any](f func(V) time.Time) func(*task.Batch, types.Selection) error {
	if f == nil {
		return nil
	}
	return func(b *task.Batch, rows types.Selection) (err error) {
		for _, i := range rows {
			b.At = i
			if b.Meta[i].Time, err = task.Millis(f(*(*V)(unsafe.Add(b.Values.Base, uintptr(i)*b.Values.Stride)))); err != nil {
				return err
			}
		}
		return nil
	}
}

// Cloner wraps a store's Clone. Without one it takes a struct's own Clone method, which
// is slow to call by reflection. It returns nil if there is neither.
func Cloner[V any](clone func(V) V) types.Cloner {
	if clone != nil {
		return func(p types.Ptr) { *(*V)(p) = clone(*(*V)(p)) }
	}
	if _, ok := any((*V)(nil)).(interface{ Clone() V }); !ok || !isStruct((*V)(nil)) {
		return nil
	}
	return func(p types.Ptr) { *(*V)(p) = any((*V)(p)).(interface{ Clone() V }).Clone() }
}

func isStruct(pointer any) bool { return reflect.TypeOf(pointer).Elem().Kind() == reflect.Struct }

// A Kernel computes a column from some rows of a batch. The result of row i goes to
// index i. If it panics, the batch's At is the row that did.
type Kernel = func(results types.Column, b *task.Batch, rows types.Selection)

// Loop returns the Kernel that calls f with each key and value.
func Loop[K, V, R any](f func(K, V) R) Kernel {
	if f == nil {
		return nil
	}
	return func(results types.Column, b *task.Batch, rows types.Selection) {
		keys, values := b.Keys, b.Values
		for _, i := range rows {
			b.At = i
			k, v := (*K)(unsafe.Add(keys.Base, uintptr(i)*keys.Stride)), (*V)(unsafe.Add(values.Base, uintptr(i)*values.Stride))
			*(*R)(unsafe.Add(results.Base, uintptr(i)*results.Stride)) = f(*k, *v)
		}
	}
}

// LoopValues is [Loop] for a function of the value alone.
func LoopValues[V, R any](f func(V) R) Kernel {
	if f == nil {
		return nil
	}
	return func(results types.Column, b *task.Batch, rows types.Selection) {
		values := b.Values
		for _, i := range rows {
			b.At = i
			*(*R)(unsafe.Add(results.Base, uintptr(i)*results.Stride)) = f(*(*V)(unsafe.Add(values.Base, uintptr(i)*values.Stride)))
		}
	}
}

// A Fallible wraps a function that can fail. It may set its result even then.
type Fallible = func(ctx context.Context, result, k, v types.Ptr) error

// OfFallible wraps f.
func OfFallible[K, V, R any](f func(context.Context, K, V) (R, error)) Fallible {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, result, k, v types.Ptr) (err error) {
		*(*R)(result), err = f(ctx, *(*K)(k), *(*V)(v))
		return err
	}
}
