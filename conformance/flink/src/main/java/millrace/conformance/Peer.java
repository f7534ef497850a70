package millrace.conformance;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Answers each line of standard input, a list of scenarios, with a line that says what one Flink job made of them. */
public final class Peer {
    private static final String LOOPBACK = "127.0.0.1";

    private Peer() {}

    /** The one argument is a directory for temporary files. */
    public static void main(String[] args) throws Exception {
        System.setProperty("java.io.tmpdir", args[0]);
        // A node's other settings mean nothing to Flink.
        var json = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var cluster = new MiniCluster(clusterSettings())) {
            cluster.start();
            for (String line; (line = lines.readLine()) != null; ) {
                var runs = Arrays.stream(json.readValue(line, Scenario[].class)).map(Run::new).toList();
                execute(cluster, runs);
                System.out.println(json.writeValueAsString(runs.stream().map(run -> Map.of("taps", run.taps)).toList()));
            }
        }
    }

    /** Each scenario has operators of its own, and so its own watermarks. Only the count of turns is shared. */
    private static void execute(MiniCluster cluster, List<Run> runs) throws Exception {
        Run.current = runs;
        var env = new StreamExecutionEnvironment(Configuration.fromMap(Map.of(
                "parallelism.default", "1",
                "pipeline.max-parallelism", "1",
                "pipeline.auto-watermark-interval", "0",
                "pipeline.closure-cleaner-level", "NONE",
                "restart-strategy.type", "none")));
        env.setBufferTimeout(0);
        var turns = env.fromSequence(0, runs.stream().mapToInt(run -> run.turns.size()).max().orElse(0));
        for (int i = 0; i < runs.size(); i++) {
            Operators.add(turns, i);
        }
        cluster.executeJobBlocking(env.getStreamGraph().getJobGraph());
    }

    private static MiniClusterConfiguration clusterSettings() {
        var settings = Configuration.fromMap(Map.of(
                "jobmanager.bind-host", LOOPBACK,
                "jobmanager.rpc.address", LOOPBACK,
                "taskmanager.bind-host", LOOPBACK,
                "taskmanager.host", LOOPBACK,
                "rest.bind-address", LOOPBACK,
                "rest.address", LOOPBACK,
                "rest.bind-port", "0",
                // A job has hundreds of channels, which carry a record at a time.
                "taskmanager.memory.segment-size", "4kb"));
        return new MiniClusterConfiguration.Builder().setConfiguration(settings).setCommonBindAddress(LOOPBACK).build();
    }
}
