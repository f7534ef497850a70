package millrace.conformance;

import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.LatencyMarker;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Notes one output of an operator. It is chained to the operator, so any one of its taps can end a turn. */
final class Tap extends AbstractStreamOperator<Event> implements OneInputStreamOperator<Event, Event> {
    private final int runIndex;
    private final String name;

    private Tap(int runIndex, String name) {
        this.runIndex = runIndex;
        this.name = name;
    }

    static void add(DataStream<Event> stream, int runIndex, String name) {
        stream.transform("tap", Event.TYPE, new Tap(runIndex, name));
    }

    @Override
    public void processElement(StreamRecord<Event> r) {
        Run.current.get(runIndex).add(name, r.getValue().key, r.getValue().value, r.getTimestamp());
    }

    @Override
    public void processLatencyMarker(LatencyMarker marker) {
        Run.current.get(runIndex).end();
    }
}
