package millrace.bench;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Nexmark's joins, written by hand, which is Flink's quickest way: an interval join would keep every bid. */
final class Joins {
  static final long NONE = -1;

  /** A seller, an auction or NONE, and the seller's name, city and state. */
  static final TypeInformation<Tuple5<Long, Long, String, String, String>> LISTING =
      Types.TUPLE(Types.LONG, Types.LONG, Types.STRING, Types.STRING, Types.STRING);

  static final class Sellers
      extends KeyedProcessFunction<Long, Tuple5<Long, Long, String, String, String>, Tuple5<Long, Long, String, String, String>> {
    private transient ValueState<Tuple3<String, String, String>> seller;
    private transient ListState<Long> waiting;

    @Override
    public void open(OpenContext context) {
      seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", Types.TUPLE(Types.STRING, Types.STRING, Types.STRING)));
      waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
    }

    @Override
    public void processElement(Tuple5<Long, Long, String, String, String> l, Context c, Collector<Tuple5<Long, Long, String, String, String>> out)
        throws Exception {
      if (l.f1 == NONE) {
        seller.update(Tuple3.of(l.f2, l.f3, l.f4));
        for (Long auction : waiting.get()) {
          out.collect(Tuple5.of(l.f0, auction, l.f2, l.f3, l.f4));
        }
        waiting.clear();
        return;
      }
      var known = seller.value();
      if (known != null) {
        out.collect(Tuple5.of(l.f0, l.f1, known.f0, known.f1, known.f2));
      } else {
        waiting.add(l.f1);
      }
    }
  }

  /**
   * Takes auctions, as (id, category, 0, expiry), and bids, as (auction, NONE, price, time). Emits
   * (category, winning price, 1).
   */
  static final class Winners extends KeyedProcessFunction<Long, Tuple4<Long, Long, Long, Long>, Tuple3<Long, Long, Long>> {
    private static final int CATEGORY = 0, EXPIRES = 1, TOP = 2, PRICE = 0, TIME = 1;

    private transient ValueState<long[]> open;
    private transient ListState<long[]> early;

    @Override
    public void open(OpenContext context) {
      open = getRuntimeContext().getState(new ValueStateDescriptor<>("open", Windows.COUNTER));
      early = getRuntimeContext().getListState(new ListStateDescriptor<>("early", Windows.COUNTER));
    }

    @Override
    public void processElement(Tuple4<Long, Long, Long, Long> e, Context c, Collector<Tuple3<Long, Long, Long>> out) throws Exception {
      if (e.f1 != NONE) {
        long[] lot = {e.f1, e.f3, 0};
        for (long[] bid : early.get()) {
          if (bid[TIME] <= lot[EXPIRES]) {
            lot[TOP] = Math.max(lot[TOP], bid[PRICE]);
          }
        }
        early.clear();
        open.update(lot);
        c.timerService().registerEventTimeTimer(lot[EXPIRES]);
        return;
      }
      long[] lot = open.value();
      if (lot == null) {
        early.add(new long[] {e.f2, e.f3});
      } else if (e.f3 <= lot[EXPIRES] && e.f2 > lot[TOP]) {
        lot[TOP] = e.f2;
        open.update(lot);
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext c, Collector<Tuple3<Long, Long, Long>> out) throws Exception {
      long[] lot = open.value();
      if (lot[TOP] > 0) {
        out.collect(Tuple3.of(lot[CATEGORY], lot[TOP], 1L));
      }
      open.clear();
    }
  }
}
