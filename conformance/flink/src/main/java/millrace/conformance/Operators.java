package millrace.conformance;

import java.time.Duration;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Adds a scenario to a job. */
final class Operators {
    /** The late records of each input. */
    private static final List<OutputTag<Event>> LATE =
            List.of(new OutputTag<>("late0", Event.TYPE), new OutputTag<>("late1", Event.TYPE));

    private Operators() {}

    static void add(DataStream<Long> turns, int runIndex) {
        var scenario = Run.current.get(runIndex).scenario;
        var node = scenario.operator();
        var first = Feed.of(turns, runIndex, 0);
        var results = switch (node.op()) {
            case "window" -> Windows.aggregate(byKey(first), node, LATE.get(0));
            case "timers" -> Timers.process(byKey(first), scenario);
            case "joinStreams" -> intervalJoin(first, Feed.of(turns, runIndex, 1), node);
            case "joinTableWaiting" -> TemporalJoin.of(first, Feed.of(turns, runIndex, 1), node.join().equals("left"));
            default -> throw new IllegalArgumentException("unknown operator " + node.op());
        };
        String name = Integer.toString(scenario.sources());
        Tap.add(results, runIndex, name);
        if (node.op().equals("window") || node.op().equals("joinStreams")) {
            for (var late : LATE.subList(0, scenario.sources())) {
                Tap.add(results.getSideOutput(late), runIndex, name + "." + late.getId());
            }
        }
    }

    /** Mirrors the function of that name in Go. */
    static long pair(long left, long right) {
        return (left * 100 + right) % 1_000_003;
    }

    private static KeyedStream<Event, String> byKey(DataStream<Event> stream) {
        return stream.keyBy(event -> event.key, Types.STRING);
    }

    private static SingleOutputStreamOperator<Event> intervalJoin(DataStream<Event> left, DataStream<Event> right, Scenario.Node node) {
        return byKey(left).intervalJoin(byKey(right))
                .between(Duration.ofMillis(-node.before()), Duration.ofMillis(node.after()))
                .sideOutputLeftLateData(LATE.get(0))
                .sideOutputRightLateData(LATE.get(1))
                .process(new ProcessJoinFunction<Event, Event, Event>() {
                    @Override
                    public void processElement(Event l, Event r, Context context, Collector<Event> out) {
                        out.collect(new Event(l.key, pair(l.value, r.value)));
                    }
                }, Event.TYPE);
    }
}
