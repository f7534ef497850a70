// Package sketch has approximate aggregators, whose accumulators stay small however many values
// they get. They are used and combined like any [millrace.Aggregator], but not on a table, since a
// sketch cannot take a value back.
//
// A result depends only on the values, and not on their order or on the process, so replays agree.
package sketch

import (
	"errors"
	"fmt"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/internal/op/aggregator"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// CountDistinct estimates how many different values there are, with a HyperLogLog of up to
// 16 KiB. Its standard error is 0.81%, so 99 results in 100 are within 2.1%. Up to 5,000 values
// it is within 0.1%, or one. T can be any type that a key can.
func CountDistinct[V any, T comparable](of func(V) T) millrace.Aggregator[V, int64] {
	return ready[V, int64](distinct(types.Of[T]()), udf.Of1(of))
}

// Quantile estimates the value that a share q of the values are below, from 0 to 1, with a
// DDSketch. The result is within 1% of a value whose rank is next to q × (count − 1), and is
// exact for 0 and 1. A record fails if its value is NaN, infinite or beyond ±1e300.
func Quantile[V any, N millrace.Number](q float64, of func(V) N) millrace.Aggregator[V, float64] {
	return ready[V, float64](quantile(types.Of[N](), q), udf.Of1(of))
}

// Quantiles is [Quantile] for several shares, from one sketch. The results are in their order.
func Quantiles[V any, N millrace.Number](qs []float64, of func(V) N) millrace.Aggregator[V, []float64] {
	return ready[V, []float64](quantiles(types.Of[N](), qs), udf.Of1(of))
}

func ready[V, R any](f aggregator.Function, read udf.Func1) millrace.Aggregator[V, R] {
	return millrace.Aggregator[V, R](aggregator.New[V, R](aggregator.Single(f, read, types.Of[R]())))
}

// version starts each stored sketch. It covers how values are hashed and binned too.
const version = 1

// unwrap returns what follows the version.
func unwrap(data []byte) ([]byte, error) {
	switch {
	case len(data) == 0:
		return nil, errors.New("the sketch is cut short")
	case data[0] != version:
		return nil, fmt.Errorf("the sketch has format %d, and this release reads %d; upgrade Millrace", data[0], version)
	}
	return data[1:], nil
}
