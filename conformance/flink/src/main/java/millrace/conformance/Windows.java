package millrace.conformance;

import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Aggregates a stream in event-time windows, with Flink's default trigger. */
final class Windows {
    private Windows() {}

    static SingleOutputStreamOperator<Event> aggregate(KeyedStream<Event, String> stream, Scenario.Node node, OutputTag<Event> late) {
        return stream.window(assigner(node))
                .allowedLateness(Duration.ofMillis(node.lateness()))
                .sideOutputLateData(late)
                .aggregate(new Fold(node.fold()), new Label(), Types.LONG, Types.LONG, Event.TYPE);
    }

    private static WindowAssigner<Object, TimeWindow> assigner(Scenario.Node node) {
        var size = Duration.ofMillis(node.size());
        var offset = Duration.ofMillis(node.offset());
        return switch (node.windows()) {
            case "tumbling" -> TumblingEventTimeWindows.of(size, offset);
            case "hopping" -> SlidingEventTimeWindows.of(size, Duration.ofMillis(node.advance()), offset);
            case "session" -> EventTimeSessionWindows.withGap(size);
            default -> throw new IllegalArgumentException("unknown windows " + node.windows());
        };
    }

    private static final class Label extends ProcessWindowFunction<Long, Event, String, TimeWindow> {
        @Override
        public void process(String key, Context context, Iterable<Long> totals, Collector<Event> out) {
            var window = context.window();
            out.collect(new Event(key + ":" + window.getStart() + ":" + window.getEnd(), totals.iterator().next()));
        }
    }

    /** Mirrors the folds in Go. The kind "aggregate" depends on the order of the records, and is never merged. */
    private record Fold(String kind) implements AggregateFunction<Event, Long, Long> {
        @Override
        public Long createAccumulator() {
            return kind.equals("aggregate") ? 7L : 0L;
        }

        @Override
        public Long add(Event event, Long total) {
            return switch (kind) {
                case "count" -> total + 1;
                case "aggregate" -> Operators.pair(total, event.value);
                default -> total + event.value;
            };
        }

        @Override
        public Long merge(Long a, Long b) {
            return a + b;
        }

        @Override
        public Long getResult(Long total) {
            return total;
        }
    }
}
