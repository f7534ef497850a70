package millrace.conformance;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.StreamsConfig.InternalConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** Answers each line of standard input, a list of scenarios, with a line that says what Kafka Streams made of them. */
public final class Peer {
    /** Where the wall clock starts, on both sides. */
    private static final Instant START = Instant.parse("2100-01-01T00:00:00Z");

    private Peer() {}

    /** The one argument is a directory for state. */
    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper();
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            var answers = Arrays.stream(json.readValue(line, Scenario[].class)).parallel()
                    .map(scenario -> answer(scenario, args[0] + "/" + Thread.currentThread().getId()))
                    .toList();
            System.out.println(json.writeValueAsString(answers));
        }
    }

    private static Object answer(Scenario scenario, String stateDir) {
        try {
            return Map.of("taps", run(scenario, stateDir));
        } catch (RuntimeException e) {
            Throwable cause = e;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return Map.of("error", cause.toString());
        }
    }

    private static Map<String, List<String>> run(Scenario scenario, String stateDir) {
        var trace = new Trace();
        var operators = new Operators(scenario, trace);
        var highest = new HashMap<Integer, Long>();
        try (var driver = new TopologyTestDriver(operators.build(), settings(stateDir), START)) {
            for (var input : scenario.inputs()) {
                if (input.to() == Scenario.WALL_CLOCK) {
                    driver.advanceWallClockTime(Duration.ofMillis(input.time()));
                }
                for (int source : operators.sources) {
                    if (input.to() == source || input.to() == Scenario.EVERY_SOURCE) {
                        trace.watermark = highest.getOrDefault(source, 0L) - scenario.delay();
                        highest.merge(source, input.time(), Math::max);
                        driver.createInputTopic("in" + source, new StringSerializer(), new LongSerializer())
                                .pipeInput(input.key(), input.value(), input.time());
                    }
                }
                trace.step++;
            }
        }
        return trace.taps;
    }

    private static Properties settings(String stateDir) {
        var p = new Properties();
        p.put(StreamsConfig.APPLICATION_ID_CONFIG, "conformance");
        p.put(StreamsConfig.STATE_DIR_CONFIG, stateDir);
        p.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        p.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.LongSerde.class);
        p.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        p.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, SmallRocksDB.class);
        // These two throttles would make the step in which a result appears depend on the wall clock.
        p.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
        p.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
        return p;
    }
}
