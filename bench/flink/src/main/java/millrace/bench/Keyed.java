package millrace.bench;

import java.time.Duration;
import java.util.HexFormat;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The workloads of bench/millrace/keyed. Records are tuples, whose serializers are Flink's quickest. */
final class Keyed {
  static long keyOf(Peer.Job job, long n) {
    long random = Trial.mix(Trial.SEED + n);
    if (job.hot() && (random & 1) == 0) {
      return 0;
    }
    return n < job.keys() ? n * 2_147_483_647L % job.keys() : Trial.below(random, job.keys());
  }

  static void sum(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<Tuple2<Long, Long>> payments = () -> {
      var payment = new Tuple2<Long, Long>();
      return n -> {
        long key = keyOf(job, n);
        payment.setFields(key, (key & 0xff) + 1);
        return payment;
      };
    };
    Digest.all(sums(env, job, Types.LONG, payments), r -> Trial.hash(r.f0, r.f1, 0, 0));
  }

  static void wideSum(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<Tuple2<String, Long>> payments = () -> {
      var payment = new Tuple2<String, Long>();
      var digits = new StringBuilder();
      return n -> {
        long key = keyOf(job, n);
        digits.setLength(0);
        for (int i = 0; i < 4; i++) {
          digits.append(HexFormat.of().toHexDigits(Trial.mix(4 * key + i + 1)));
        }
        payment.setFields(digits.toString(), (key & 0xff) + 1);
        return payment;
      };
    };
    Digest.all(sums(env, job, Types.STRING, payments), r -> Trial.hash(Trial.text(r.f0), r.f1, 0, 0));
  }

  private static <K> DataStream<Tuple2<K, Long>> sums(
      StreamExecutionEnvironment env, Peer.Job job, TypeInformation<K> key, Generated.Generator<Tuple2<K, Long>> payments) {
    TypeInformation<Tuple2<K, Long>> type = Types.TUPLE(key, Types.LONG);
    return new Generated<>(job.records(), payments)
        .read(env, WatermarkStrategy.noWatermarks(), type)
        .keyBy(p -> p.f0, key)
        .map(new RunningSum<>(), type);
  }

  private static final class RunningSum<K> extends RichMapFunction<Tuple2<K, Long>, Tuple2<K, Long>> {
    private transient ValueState<Long> sum;

    @Override
    public void open(OpenContext context) {
      sum = getRuntimeContext().getState(new ValueStateDescriptor<>("sums", Types.LONG));
    }

    @Override
    public Tuple2<K, Long> map(Tuple2<K, Long> payment) throws Exception {
      Long before = sum.value();
      if (before != null) {
        payment.f1 += before;
      }
      sum.update(payment.f1);
      return payment;
    }
  }

  static void tumbling(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<Tuple3<String, Long, Long>> views = () -> {
      var users = new String[(int) job.keys()];
      for (int i = 0; i < users.length; i++) {
        users[i] = "user-" + i;
      }
      var view = new Tuple3<String, Long, Long>();
      return n -> {
        view.setFields(users[(int) keyOf(job, n)], n & 0xfff, Trial.time(n));
        return view;
      };
    };
    var watermarks = WatermarkStrategy.<Tuple3<String, Long, Long>>forBoundedOutOfOrderness(Duration.ofSeconds(1))
        .withTimestampAssigner((view, none) -> view.f2);
    var usages = new Generated<>(job.records(), views)
        .read(env, watermarks, Types.TUPLE(Types.STRING, Types.LONG, Types.LONG))
        .keyBy(view -> view.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new Usage(), new UsageRow());
    Digest.all(usages, r -> Trial.hash(Trial.text(r.f0), r.f1, r.f2, r.f3));
  }

  /** The accumulator is the views and their bytes. */
  private static final class Usage implements AggregateFunction<Tuple3<String, Long, Long>, long[], long[]> {
    @Override
    public long[] createAccumulator() {
      return new long[2];
    }

    @Override
    public long[] add(Tuple3<String, Long, Long> view, long[] usage) {
      usage[0]++;
      usage[1] += view.f1;
      return usage;
    }

    @Override
    public long[] getResult(long[] usage) {
      return usage;
    }

    @Override
    public long[] merge(long[] a, long[] b) {
      return new long[] {a[0] + b[0], a[1] + b[1]};
    }
  }

  private static final class UsageRow implements WindowFunction<long[], Tuple4<String, Long, Long, Long>, String, TimeWindow> {
    @Override
    public void apply(String user, TimeWindow window, Iterable<long[]> usages, Collector<Tuple4<String, Long, Long, Long>> out) {
      long[] usage = usages.iterator().next();
      out.collect(Tuple4.of(user, window.getEnd(), usage[0], usage[1]));
    }
  }
}
