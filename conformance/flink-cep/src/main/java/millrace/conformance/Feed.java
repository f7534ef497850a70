package millrace.conformance;

import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Sends all of a scenario's events when it is given the job's one record. The watermark moves a millisecond at a
 * time, since Flink stamps what a time limit releases with the watermark that happened to pass it.
 */
final class Feed extends AbstractStreamOperator<Integer> implements OneInputStreamOperator<Long, Integer> {
    private final int run;
    private long watermark;

    Feed(int run) {
        this.run = run;
    }

    @Override
    public void processElement(StreamRecord<Long> go) {
        var scenario = Peer.scenario(run);
        try {
            for (int i = 0; i < scenario.events().size(); i++) {
                long time = scenario.events().get(i).time();
                output.collect(new StreamRecord<>(i, time));
                advanceTo(time - scenario.delay() - 1);
            }
            advanceTo(watermark + scenario.delay() + scenario.within() + 1);
            output.emitWatermark(Watermark.MAX_WATERMARK);
        } catch (RuntimeException e) {
            // The operators are chained, so this is theirs. The other scenarios go on.
            Throwable cause = e;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            Peer.add(run, "failures", cause.toString());
        }
    }

    private void advanceTo(long time) {
        while (watermark < time) {
            output.emitWatermark(new Watermark(++watermark));
        }
    }

    @Override
    public void processWatermark(Watermark mark) {}
}
