package millrace.bench;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.util.Collector;

/** The workloads of bench/millrace/ordered, which explains their events. */
final class Ordered {
  private static long arriving(Peer.Job job, long n) {
    long mask = 8191;
    return (n | mask) >= job.records() ? n : n & ~mask | n * 2731 & mask;
  }

  private static long keyOf(Peer.Job job, long id) {
    return (Trial.below(Trial.mix(Trial.SEED - id / 100), job.keys()) + id % 100 * 7919) % job.keys();
  }

  private static long amountOf(long id) {
    return Trial.below(Trial.mix(Trial.SEED + id), 1000);
  }

  static void runningSum(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<RowData> events = () -> {
      var event = new GenericRowData(3);
      return n -> {
        long id = arriving(job, n);
        event.setField(0, keyOf(job, id));
        event.setField(1, id);
        event.setField(2, amountOf(id));
        return event;
      };
    };
    var watermarks = WatermarkStrategy.<RowData>forBoundedOutOfOrderness(Duration.ofSeconds(1))
        .withTimestampAssigner((event, none) -> Trial.time(event.getLong(1)));
    var sql = new Sql(env);
    sql.view("events", List.of("k", "id", "amount"), new Generated<>(job.records(), events), watermarks);
    var sums = sql.inserts("SELECT k, id, SUM(amount) OVER (PARTITION BY k ORDER BY ts ROWS UNBOUNDED PRECEDING) FROM events");
    Digest.all(sums, r -> Trial.hash(r.getLong(0), r.getLong(1), r.getLong(2), 0));
  }

  /** An event is its key, ID, amount and time, and a match its key and three IDs. */
  static void pattern(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<Tuple4<Long, Long, Long, Long>> generator = () -> {
      var event = new Tuple4<Long, Long, Long, Long>();
      return n -> {
        long id = arriving(job, n);
        event.setFields(keyOf(job, id), id, amountOf(id), Trial.time(id));
        return event;
      };
    };
    TypeInformation<Tuple4<Long, Long, Long, Long>> type = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG);
    var watermarks = WatermarkStrategy.<Tuple4<Long, Long, Long, Long>>forBoundedOutOfOrderness(Duration.ofSeconds(1))
        .withTimestampAssigner((event, none) -> event.f3);
    var events = new Generated<>(job.records(), generator).read(env, watermarks, type).keyBy(event -> event.f0, Types.LONG);
    var pattern = Pattern.<Tuple4<Long, Long, Long, Long>>begin("a").where(ofKind(0))
        .followedBy("b").where(ofKind(1))
        .followedBy("c").where(ofKind(2))
        .within(Duration.ofSeconds(1));
    Digest.all(CEP.pattern(events, pattern).inEventTime().process(new MatchRow(), type), r -> Trial.hash(r.f0, r.f1, r.f2, r.f3));
  }

  private static SimpleCondition<Tuple4<Long, Long, Long, Long>> ofKind(int kind) {
    return SimpleCondition.of(event -> event.f2 % 4 == kind);
  }

  private static final class MatchRow extends PatternProcessFunction<Tuple4<Long, Long, Long, Long>, Tuple4<Long, Long, Long, Long>> {
    @Override
    public void processMatch(
        Map<String, List<Tuple4<Long, Long, Long, Long>>> match, Context context, Collector<Tuple4<Long, Long, Long, Long>> out) {
      var first = match.get("a").get(0);
      out.collect(Tuple4.of(first.f0, first.f1, match.get("b").get(0).f1, match.get("c").get(0).f1));
    }
  }
}
