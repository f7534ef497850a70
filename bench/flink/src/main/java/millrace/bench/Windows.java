package millrace.bench;

import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark's aggregations, all incremental, with accumulators that change in place. */
final class Windows {
  static final TypeInformation<long[]> COUNTER = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

  record Sum<T>(Digest.ToLong<T> amount) implements AggregateFunction<T, long[], Long> {
    @Override
    public long[] createAccumulator() {
      return new long[1];
    }

    @Override
    public long[] add(T row, long[] sum) {
      sum[0] += amount.of(row);
      return sum;
    }

    @Override
    public Long getResult(long[] sum) {
      return sum[0];
    }

    @Override
    public long[] merge(long[] a, long[] b) {
      a[0] += b[0];
      return a;
    }
  }

  /** Emits a key, its sum, and the window's start and end. */
  static final class Tally extends ProcessWindowFunction<Long, Tuple4<Long, Long, Long, Long>, Long, TimeWindow> {
    @Override
    public void process(Long key, Context c, Iterable<Long> sum, Collector<Tuple4<Long, Long, Long, Long>> out) {
      out.collect(Tuple4.of(key, sum.iterator().next(), c.window().getStart(), c.window().getEnd()));
    }
  }

  /** Emits the rows of each key and window that have the highest value in a field. */
  static DataStream<Tuple4<Long, Long, Long, Long>> highest(KeyedStream<Tuple4<Long, Long, Long, Long>, Long> rows, Duration size, int field) {
    return rows.window(TumblingEventTimeWindows.of(size))
        .aggregate(new Highest(field), COUNTER, COUNTER)
        .flatMap((long[] best, Collector<Tuple4<Long, Long, Long, Long>> out) -> {
          for (int i = 0; i < best.length; i += 4) {
            out.collect(Tuple4.of(best[i], best[i + 1], best[i + 2], best[i + 3]));
          }
        }, rows.getType());
  }

  /** The accumulator is the fields of the best rows, one row after another. */
  private record Highest(int field) implements AggregateFunction<Tuple4<Long, Long, Long, Long>, long[], long[]> {
    @Override
    public long[] createAccumulator() {
      return new long[0];
    }

    @Override
    public long[] add(Tuple4<Long, Long, Long, Long> row, long[] best) {
      if (best.length > 0 && row.<Long>getField(field) < best[field]) {
        return best;
      }
      return merge(best, new long[] {row.f0, row.f1, row.f2, row.f3});
    }

    @Override
    public long[] getResult(long[] best) {
      return best;
    }

    @Override
    public long[] merge(long[] a, long[] b) {
      if (a.length == 0 || b.length == 0) {
        return a.length == 0 ? b : a;
      }
      if (a[field] != b[field]) {
        return a[field] > b[field] ? a : b;
      }
      long[] both = Arrays.copyOf(a, a.length + b.length);
      System.arraycopy(b, 0, both, a.length, b.length);
      return both;
    }
  }
}
