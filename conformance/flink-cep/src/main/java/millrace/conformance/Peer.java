package millrace.conformance;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.functions.TimedOutPartialMatchHandler;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Answers each line of standard input, a list of scenarios, with a line that says what flink-cep made of them. */
public final class Peer {
    private static final String LOOPBACK = "127.0.0.1";

    // Flink copies operators by serializing them, so they find their scenarios here, by index.
    private static volatile List<Scenario> scenarios;
    private static volatile List<Map<String, List<String>>> traces;

    private Peer() {}

    /** The one argument is a directory for temporary files. */
    public static void main(String[] args) throws Exception {
        System.setProperty("java.io.tmpdir", args[0]);
        var json = new ObjectMapper();
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var cluster = new MiniCluster(clusterSettings())) {
            cluster.start();
            for (String line; (line = lines.readLine()) != null; ) {
                scenarios = List.of(json.readValue(line, Scenario[].class));
                traces = scenarios.stream().<Map<String, List<String>>>map(s -> new TreeMap<>()).toList();
                execute(cluster);
                System.out.println(json.writeValueAsString(traces));
            }
        }
    }

    static Scenario scenario(int run) {
        return scenarios.get(run);
    }

    static void add(int run, String list, String item) {
        traces.get(run).computeIfAbsent(list, name -> new ArrayList<>()).add(item);
    }

    /** All the scenarios are chained in one task, each with operators and watermarks of its own. */
    private static void execute(MiniCluster cluster) throws Exception {
        var env = new StreamExecutionEnvironment(Configuration.fromMap(Map.of(
                "parallelism.default", "1",
                "pipeline.max-parallelism", "1",
                "pipeline.closure-cleaner-level", "NONE",
                "restart-strategy.type", "none")));
        var go = env.fromSequence(0, 0);
        for (int run = 0; run < scenarios.size(); run++) {
            match(go, run);
        }
        cluster.executeJobBlocking(env.getStreamGraph().getJobGraph());
    }

    private static void match(DataStream<Long> go, int run) {
        var late = new OutputTag<>("late", Types.INT);
        var events = DataStreamUtils.reinterpretAsKeyedStream(
                go.transform("feed", Types.INT, new Feed(run)), index -> scenario(run).events().get(index).key(), Types.STRING);
        CEP.pattern(events, Patterns.of(run)).inEventTime().sideOutputLateData(late)
                .process(new Results(run), Types.INT)
                .getSideOutput(late)
                .map(index -> {
                    add(run, "late", index.toString());
                    return index;
                }, Types.INT);
    }

    private static final class Results extends PatternProcessFunction<Integer, Integer> implements TimedOutPartialMatchHandler<Integer> {
        private final int run;

        Results(int run) {
            this.run = run;
        }

        @Override
        public void processMatch(Map<String, List<Integer>> match, Context context, Collector<Integer> out) {
            add(run, "matches", describe(match, context));
        }

        @Override
        public void processTimedOutMatch(Map<String, List<Integer>> match, Context context) {
            add(run, "timedOut", describe(match, context));
        }

        /** Mirrors the function of that name in Go. */
        private String describe(Map<String, List<Integer>> match, Context context) {
            String key = scenario(run).events().get(match.values().iterator().next().get(0)).key();
            return key + " " + new TreeMap<>(match).entrySet().stream()
                    .map(step -> step.getKey() + step.getValue().toString().replace(",", ""))
                    .collect(Collectors.joining()) + " at " + context.timestamp();
        }
    }

    private static MiniClusterConfiguration clusterSettings() {
        var settings = Configuration.fromMap(Map.of(
                "jobmanager.bind-host", LOOPBACK,
                "jobmanager.rpc.address", LOOPBACK,
                "taskmanager.bind-host", LOOPBACK,
                "taskmanager.host", LOOPBACK,
                "rest.bind-address", LOOPBACK,
                "rest.address", LOOPBACK,
                "rest.bind-port", "0"));
        return new MiniClusterConfiguration.Builder().setConfiguration(settings).setCommonBindAddress(LOOPBACK).build();
    }
}
