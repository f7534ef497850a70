package millrace.bench;

import java.time.Duration;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;

/** The workloads of bench/millrace/ranked, in the forms that Flink's planner turns into its own operators. */
final class Ranked {
  private static final int TOP = 10;

  static void deduplicate(StreamExecutionEnvironment env, Peer.Job job, boolean byArrival) {
    Generated.Generator<RowData> events = () -> {
      var event = new GenericRowData(3);
      return n -> {
        long id = Keyed.keyOf(job, n);
        event.setField(0, id);
        event.setField(1, (id & 0xff) + 1);
        event.setField(2, Trial.time(n) + 2_790_000);
        return event;
      };
    };
    var watermarks = WatermarkStrategy.<RowData>forBoundedOutOfOrderness(Duration.ofSeconds(1))
        .withTimestampAssigner((event, none) -> event.getLong(2));
    var sql = new Sql(env);
    sql.view("events", List.of("id", "amount", "millis"), new Generated<>(job.records(), events), byArrival ? null : watermarks);
    var firsts = sql.inserts("""
        SELECT id, amount, millis
        FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY %s) AS n FROM events)
        WHERE n = 1""".formatted(byArrival ? "pt" : "ts"));
    Digest.all(firsts, r -> Trial.hash(r.getLong(0), r.getLong(1), byArrival ? 0 : r.getLong(2), 0));
  }

  static void top(StreamExecutionEnvironment env, Peer.Job job) {
    Generated.Generator<RowData> bids = () -> {
      var bid = new GenericRowData(3);
      return n -> {
        long price = Trial.below(Trial.mix(n), 1_000_000_000);
        bid.setField(0, Keyed.keyOf(job, n));
        bid.setField(1, price & 0xffff);
        bid.setField(2, price);
        return bid;
      };
    };
    var sql = new Sql(env);
    // By default it caches the tops of only a thousand keys, and reads the others from state again.
    sql.tables.getConfig().set("table.exec.rank.topn-cache-size", Long.toString(2 * TOP * job.keys()));
    sql.tables.getConfig().set("table.exec.sink.upsert-materialize", "NONE");
    sql.view("bids", List.of("auction", "bidder", "price"), new Generated<>(job.records(), bids), null);
    var ranks = sql.upserts("""
        SELECT auction, n, bidder, price
        FROM (SELECT auction, bidder, price, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS n FROM bids)
        WHERE n <= %d""".formatted(TOP), "auction", "n");
    Digest.lastOfEach(ranks,
        r -> (long) r.getField(0) * TOP + (long) r.getField(1),
        r -> Trial.hash((long) r.getField(0), (long) r.getField(1), (long) r.getField(2), (long) r.getField(3)));
  }
}
