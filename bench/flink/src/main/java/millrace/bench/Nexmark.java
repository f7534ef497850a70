package millrace.bench;

import java.time.Duration;
import millrace.bench.Events.Bid;
import millrace.bench.Events.Event;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;

/** The queries of bench/millrace/nexmark. Each sends only the fields that it needs through a shuffle. */
record Nexmark(StreamExecutionEnvironment env, long events) {
  private static final Duration DELAY = Duration.ofSeconds(4), TEN = Duration.ofSeconds(10), STEP = Duration.ofSeconds(2);
  static final TypeInformation<Tuple4<Long, Long, Long, Long>> FOUR = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG);

  void query(String name) {
    switch (name) {
      case "q0" -> Digest.all(bids(), Nexmark::hashBid);
      case "q1" -> Digest.all(q1(), Nexmark::hashBid);
      case "q2" -> Digest.all(offers(bids().filter(b -> b.auction % 123 == 0)), o -> Trial.hash(o.f0, o.f2, 0, 0));
      case "q3" -> Digest.all(q3(), l -> Trial.hash(l.f1, Trial.text(l.f2), Trial.text(l.f3), Trial.text(l.f4)));
      case "q4" -> Digest.lastOfEach(q4(), m -> m.f0, m -> Trial.hash(m.f0, m.f1 / m.f2, m.f2, 0));
      case "q5" -> Digest.all(q5(), Nexmark::hashFour);
      case "q7" -> Digest.all(q7(), Nexmark::hashFour);
      case "q8" -> Digest.all(q8(), n -> Trial.hash(n.f0, Trial.text(n.f1), 0, 0));
      case "q11" -> Digest.all(q11(), t -> Trial.hash(t.f0, t.f1, t.f2, t.f3 - TEN.toMillis()));
      default -> throw new IllegalArgumentException("there is no workload " + name);
    }
  }

  private static long hashBid(Bid b) {
    return Trial.hash(b.auction, b.bidder, b.price, b.time + Trial.text(b.extra));
  }

  static long hashFour(Tuple4<Long, Long, Long, Long> t) {
    return Trial.hash(t.f0, t.f1, t.f2, t.f3);
  }

  private DataStream<Bid> bids() {
    var watermarks = WatermarkStrategy.<Bid>forBoundedOutOfOrderness(DELAY).withTimestampAssigner((b, none) -> b.time);
    return new Generated<Bid>(events / Events.ROUND_EVENTS * Events.ROUND_BIDS, () -> new Bid()::make)
        .read(env, watermarks, Types.POJO(Bid.class));
  }

  private DataStream<Event> twoKinds(long eachRound, Generated.Generator<Event> generator) {
    var watermarks = WatermarkStrategy.<Event>forBoundedOutOfOrderness(DELAY).withTimestampAssigner((e, none) -> e.time);
    return new Generated<>(events / Events.ROUND_EVENTS * eachRound, generator).read(env, watermarks, Types.POJO(Event.class));
  }

  private DataStream<Event> peopleAndAuctions() {
    return twoKinds(1 + Events.ROUND_AUCTIONS, () -> new Event()::personOrAuction);
  }

  private static DataStream<Tuple4<Long, Long, Long, Long>> offers(DataStream<Bid> bids) {
    return bids.map(b -> Tuple4.of(b.auction, b.bidder, b.price, b.time), FOUR);
  }

  private DataStream<Bid> q1() {
    return bids().map(b -> {
      b.price = b.price * 908 / 1000;
      return b;
    });
  }

  private DataStream<Tuple5<Long, Long, String, String, String>> q3() {
    return peopleAndAuctions()
        .flatMap((Event e, Collector<Tuple5<Long, Long, String, String, String>> out) -> {
          var p = e.person;
          if (e.isAuction && e.auction.category == 10) {
            out.collect(Tuple5.of(e.auction.seller, e.auction.id, "", "", ""));
          } else if (!e.isAuction && (p.state.equals("OR") || p.state.equals("ID") || p.state.equals("CA"))) {
            out.collect(Tuple5.of(p.id, Joins.NONE, p.name, p.city, p.state));
          }
        }, Joins.LISTING)
        .keyBy(l -> l.f0, Types.LONG)
        .process(new Joins.Sellers());
  }

  private DataStream<Tuple3<Long, Long, Long>> q4() {
    return twoKinds(Events.ROUND_AUCTIONS + Events.ROUND_BIDS, () -> new Event()::auctionOrBid)
        .map(e -> e.isAuction
            ? Tuple4.of(e.auction.id, e.auction.category, 0L, e.auction.expires)
            : Tuple4.of(e.bid.auction, Joins.NONE, e.bid.price, e.bid.time), FOUR)
        .keyBy(e -> e.f0, Types.LONG)
        .process(new Joins.Winners())
        .keyBy(won -> won.f0, Types.LONG)
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1 + b.f1, a.f2 + b.f2));
  }

  /** Counts steps first, so that a bid is added once and not to each of five windows. */
  private DataStream<Tuple4<Long, Long, Long, Long>> q5() {
    var steps = bids().map(b -> b.auction, Types.LONG)
        .keyBy(auction -> auction, Types.LONG)
        .window(TumblingEventTimeWindows.of(STEP))
        .aggregate(new Windows.Sum<>(auction -> 1), new Windows.Tally(), Windows.COUNTER, Types.LONG, FOUR);
    // The steps are already in the tasks of their keys.
    var tallies = DataStreamUtils.reinterpretAsKeyedStream(steps, t -> t.f0, Types.LONG)
        .window(SlidingEventTimeWindows.of(TEN, STEP))
        .aggregate(new Windows.Sum<>(t -> t.f1), new Windows.Tally(), Windows.COUNTER, Types.LONG, FOUR);
    return Windows.highest(tallies.keyBy(t -> t.f3, Types.LONG), STEP, 1);
  }

  private DataStream<Tuple4<Long, Long, Long, Long>> q7() {
    var shares = Windows.highest(offers(bids()).keyBy(o -> o.f0 % 64, Types.LONG), TEN, 2);
    return Windows.highest(shares.keyBy(o -> 0L, Types.LONG), TEN, 2);
  }

  private DataStream<Tuple3<Long, String, Boolean>> q8() {
    return peopleAndAuctions()
        .map(e -> e.isAuction ? Tuple3.of(e.auction.seller, "", true) : Tuple3.of(e.person.id, e.person.name, false),
            Types.<Tuple3<Long, String, Boolean>>TUPLE(Types.LONG, Types.STRING, Types.BOOLEAN))
        .keyBy(n -> n.f0, Types.LONG)
        .window(TumblingEventTimeWindows.of(TEN))
        .reduce((a, b) -> Tuple3.of(a.f0, a.f1.isEmpty() ? b.f1 : a.f1, a.f2 || b.f2))
        .filter(n -> n.f2 && !n.f1.isEmpty());
  }

  private DataStream<Tuple4<Long, Long, Long, Long>> q11() {
    return bids().map(b -> b.bidder, Types.LONG)
        .keyBy(bidder -> bidder, Types.LONG)
        .window(EventTimeSessionWindows.withGap(TEN))
        .aggregate(new Windows.Sum<>(bidder -> 1), new Windows.Tally(), Windows.COUNTER, Types.LONG, FOUR);
  }
}
