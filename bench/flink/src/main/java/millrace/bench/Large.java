package millrace.bench;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * The workloads of bench/millrace/large. An event is a key, a time and a text, which a probe lacks.
 * Texts are bytes, which Flink serializes much faster than strings.
 */
record Large(StreamExecutionEnvironment env, Peer.Job job) {
  static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
  static final TypeInformation<Tuple3<Long, Long, byte[]>> EVENT = Types.TUPLE(Types.LONG, Types.LONG, BYTES);

  private static final byte[] NOISE = new byte[(1 << 20) + 256], NONE = {};

  static {
    byte[] alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_".getBytes(StandardCharsets.US_ASCII);
    for (int i = 0; i < NOISE.length; i++) {
      NOISE[i] = alphabet[(int) Trial.mix(i) & 63];
    }
  }

  private static byte[] text(long n) {
    int start = (int) Trial.mix(n) & (1 << 20) - 1;
    return Arrays.copyOfRange(NOISE, start, start + 250);
  }

  private static long hashText(byte[] text) {
    return (long) text.length << 8 | text[text.length - 1];
  }

  private static long anyKey(long keys, long i) {
    return Trial.below(Trial.mix(2 * Trial.SEED + i), keys);
  }

  private DataStream<Tuple3<Long, Long, byte[]>> read(long records, Generated.Generator<Tuple3<Long, Long, byte[]>> events) {
    var watermarks = WatermarkStrategy.<Tuple3<Long, Long, byte[]>>forBoundedOutOfOrderness(Duration.ofSeconds(1))
        .withTimestampAssigner((e, none) -> e.f1);
    return new Generated<>(records, events).read(env, watermarks, EVENT);
  }

  /**
   * Reads rows and probes from one source, so that neither input of a join can run ahead. Each of
   * the two readers has a row and then its probe.
   */
  private DataStream<Tuple3<Long, Long, byte[]>> alternating(Digest.ToLong<Long> rowKey, Digest.ToLong<Long> probeKey) {
    long records = job.records() / 2 * 2;
    return read(records, () -> n -> {
      // The middle two of each four change places, unless the input ends between them.
      long place = n < records / 4 * 4 ? n & ~3 | (n & 1) << 1 | n >> 1 & 1 : n, i = place / 2;
      return place % 2 == 0
          ? Tuple3.of(rowKey.of(i), Trial.EPOCH + place, text(i))
          : Tuple3.of(probeKey.of(i), Trial.EPOCH + place, NONE);
    });
  }

  private static KeyedStream<Tuple3<Long, Long, byte[]>, Long> keyed(DataStream<Tuple3<Long, Long, byte[]>> events) {
    return events.keyBy(e -> e.f0, Types.LONG);
  }

  private static void digestMatches(DataStream<Tuple3<Long, Long, byte[]>> matches) {
    Digest.all(matches, m -> Trial.hash(m.f0, m.f1, hashText(m.f2), 0));
  }

  void versionedJoin() {
    var job = this.job;
    var events = alternating(i -> Keyed.keyOf(job, i), i -> anyKey(job.keys(), i));
    digestMatches(keyed(events).transform("join", EVENT, new TemporalJoin(2 * job.keys())));
  }

  void streamJoin() {
    long keys = job.keys();
    var events = alternating(Trial::mix, i -> Trial.mix(i - anyKey(keys, i)));
    var rows = keyed(events.filter(e -> e.f2.length > 0).setParallelism(Generated.READERS));
    var probes = keyed(events.filter(e -> e.f2.length == 0).setParallelism(Generated.READERS));
    digestMatches(rows.intervalJoin(probes).between(Duration.ZERO, Duration.ofMillis(2 * keys)).process(new Match(), EVENT));
  }

  private static final class Match
      extends ProcessJoinFunction<Tuple3<Long, Long, byte[]>, Tuple3<Long, Long, byte[]>, Tuple3<Long, Long, byte[]>> {
    @Override
    public void processElement(
        Tuple3<Long, Long, byte[]> row, Tuple3<Long, Long, byte[]> probe, Context c, Collector<Tuple3<Long, Long, byte[]>> out) {
      out.collect(Tuple3.of(probe.f0, probe.f1, row.f2));
    }
  }

  void sessions() {
    long keys = job.keys();
    var visits = keyed(read(job.records(), () -> n -> Tuple3.of(anyKey(keys, n), Trial.EPOCH + n, text(n))))
        .window(EventTimeSessionWindows.withGap(Duration.ofMillis(keys)))
        .aggregate(new Visit(), new VisitHash(), EVENT, Types.LONG);
    Digest.all(visits, hash -> hash);
  }

  /** The accumulator is the number of events, and the time and text of the first. */
  private static final class Visit
      implements AggregateFunction<Tuple3<Long, Long, byte[]>, Tuple3<Long, Long, byte[]>, Tuple3<Long, Long, byte[]>> {
    @Override
    public Tuple3<Long, Long, byte[]> createAccumulator() {
      return Tuple3.of(0L, Long.MAX_VALUE, NONE);
    }

    @Override
    public Tuple3<Long, Long, byte[]> add(Tuple3<Long, Long, byte[]> event, Tuple3<Long, Long, byte[]> visit) {
      return merge(visit, Tuple3.of(1L, event.f1, event.f2));
    }

    @Override
    public Tuple3<Long, Long, byte[]> getResult(Tuple3<Long, Long, byte[]> visit) {
      return visit;
    }

    @Override
    public Tuple3<Long, Long, byte[]> merge(Tuple3<Long, Long, byte[]> a, Tuple3<Long, Long, byte[]> b) {
      var first = a.f1 < b.f1 ? a : b;
      first.f0 = a.f0 + b.f0;
      return first;
    }
  }

  private static final class VisitHash implements WindowFunction<Tuple3<Long, Long, byte[]>, Long, Long, TimeWindow> {
    @Override
    public void apply(Long key, TimeWindow window, Iterable<Tuple3<Long, Long, byte[]>> visits, Collector<Long> out) {
      var visit = visits.iterator().next();
      out.collect(Trial.hash(key, visit.f0, visit.f1, hashText(visit.f2)));
    }
  }
}
