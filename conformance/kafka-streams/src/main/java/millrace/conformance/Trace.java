package millrace.conformance;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/** What each operator emits, and in which step of the input. */
final class Trace {
    final Map<String, List<String>> taps = new TreeMap<>();
    int step;

    /** The Millrace watermark that the input record in hand would carry. */
    long watermark;

    void tap(String name, KStream<String, Long> stream) {
        stream.processValues(() -> (FixedKeyProcessor<String, Long, Long>) r -> add(name, r));
    }

    /** Diverts to a tap the records more than slack below the watermark, which Millrace calls late in a stream join. */
    KStream<String, Long> withoutLate(String name, long slack, KStream<String, Long> stream) {
        return stream.processValues(() -> new FixedKeyProcessor<String, Long, Long>() {
            private FixedKeyProcessorContext<String, Long> context;

            @Override
            public void init(FixedKeyProcessorContext<String, Long> context) {
                this.context = context;
            }

            @Override
            public void process(FixedKeyRecord<String, Long> r) {
                if (r.timestamp() + slack < watermark) {
                    add(name, r);
                } else {
                    context.forward(r);
                }
            }
        });
    }

    private void add(String name, FixedKeyRecord<String, Long> r) {
        taps.computeIfAbsent(name, n -> new ArrayList<>()).add(step + " " + r.key() + " " + r.value() + " " + r.timestamp());
    }
}
