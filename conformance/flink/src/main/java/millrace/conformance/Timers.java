package millrace.conformance;

import java.util.Objects;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.KeyedProcessOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/** Mirrors the script of timers in Go. */
final class Timers extends KeyedProcessFunction<String, Event, Event> {
    private final long size;
    private final long quietFrom;
    private transient ValueState<Long> calls;

    private Timers(Scenario scenario) {
        size = scenario.operator().size();
        quietFrom = Objects.requireNonNullElse(scenario.quietFrom(), Long.MAX_VALUE);
    }

    static SingleOutputStreamOperator<Event> process(KeyedStream<Event, String> stream, Scenario scenario) {
        var script = new Timers(scenario);
        return scenario.repeatWatermarks()
                ? stream.transform("timers", Event.TYPE, new RepeatingWatermarks(script))
                : stream.process(script, Event.TYPE);
    }

    @Override
    public void open(OpenContext context) {
        calls = getRuntimeContext().getState(new ValueStateDescriptor<>("calls", Types.LONG));
    }

    @Override
    public void processElement(Event event, Context context, Collector<Event> out) throws Exception {
        count();
        long at = context.timestamp() + event.value / 4 % size;
        if (event.value % 4 == 0) {
            context.timerService().deleteEventTimeTimer(at);
        } else {
            context.timerService().registerEventTimeTimer(at);
        }
    }

    @Override
    public void onTimer(long at, OnTimerContext context, Collector<Event> out) throws Exception {
        out.collect(new Event(context.getCurrentKey() + ":" + at, count()));
        int choice = Math.floorMod(at, 8);
        if (choice == 2) {
            context.timerService().deleteEventTimeTimer(at + 1);
        } else if (choice % 4 == 0 && at < quietFrom) {
            context.timerService().registerEventTimeTimer(choice == 0 ? at + 3 : at - 1);
        }
    }

    private long count() throws Exception {
        long n = Objects.requireNonNullElse(calls.value(), 0L) + 1;
        calls.update(n);
        return n;
    }

    /** Gives Flink's operator its watermark again after each record, which the network would not deliver. */
    private static final class RepeatingWatermarks extends KeyedProcessOperator<String, Event, Event> {
        private long watermark = Long.MIN_VALUE;

        RepeatingWatermarks(Timers script) {
            super(script);
        }

        @Override
        public void processElement(StreamRecord<Event> r) throws Exception {
            super.processElement(r);
            processWatermark(new Watermark(watermark));
        }

        @Override
        public void processWatermark(Watermark mark) throws Exception {
            watermark = mark.getTimestamp();
            super.processWatermark(mark);
        }
    }
}
