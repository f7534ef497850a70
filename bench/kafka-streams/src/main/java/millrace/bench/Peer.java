package millrace.bench;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams' side of bench/run. Its jobs share this JVM, whose compiled code stays warm. */
public final class Peer {
  /** The fields of the harness's Job that Kafka Streams uses. */
  record Job(String workload, long memoryBytes, int tasks, String dir, String brokers, String application, String input, String table) {}

  private static final Duration WINDOW = Duration.ofSeconds(10), GRACE = Duration.ofSeconds(1), HISTORY = Duration.ofMinutes(1);

  public static void main(String[] args) throws Exception {
    var json = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      Job job = json.readValue(line, Job.class);
      try (var streams = new KafkaStreams(topology(job), settings(job))) {
        var started = new AtomicBoolean();
        streams.setStateListener((now, before) -> {
          if (now == KafkaStreams.State.RUNNING && !started.getAndSet(true)) {
            System.out.println("{}");
          }
        });
        streams.setUncaughtExceptionHandler(e -> {
          e.printStackTrace();
          Runtime.getRuntime().halt(1);
          return null;
        });
        streams.start();
        in.readLine();
      }
      System.gc(); // The next job must not pay for this one's garbage.
      System.out.println("{}");
    }
  }

  /** The stores are in memory, which is quicker, except the versioned one, which only RocksDB has. */
  private static Topology topology(Job job) {
    var builder = new StreamsBuilder();
    KStream<String, Long> input = builder.stream(job.input());
    KStream<String, Long> output = switch (job.workload()) {
      case "count" -> input.groupByKey().count(Materialized.as(Stores.inMemoryKeyValueStore("counts"))).toStream();
      case "windowed-count" -> input.groupByKey()
          .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
          .count(Materialized.as(Stores.inMemoryWindowStore("counts", WINDOW.plus(GRACE), WINDOW, false)))
          .toStream((w, count) -> w.key() + "@" + w.window().start());
      case "versioned-join" -> input.join(
          builder.table(job.table(), Materialized.<String, Long>as(Stores.persistentVersionedKeyValueStore("prices", HISTORY))),
          (quantity, price) -> quantity * price);
      default -> throw new IllegalArgumentException("there is no workload " + job.workload());
    };
    output.to(job.application());
    return builder.build();
  }

  private static Properties settings(Job job) {
    var s = new Properties();
    s.put("bootstrap.servers", job.brokers());
    s.put("application.id", job.application());
    s.put("state.dir", job.dir());
    s.put("default.key.serde", Serdes.StringSerde.class);
    s.put("default.value.serde", Serdes.LongSerde.class);
    s.put("processing.guarantee", "exactly_once_v2");
    s.put("commit.interval.ms", 100);
    s.put("statestore.cache.max.bytes", 10 << 20);
    s.put("num.stream.threads", job.tasks());
    s.put("topology.optimization", "all");
    s.put("enable.metrics.push", false);
    s.put("consumer.max.poll.records", 5000);
    s.put("producer.batch.size", 256 << 10);
    s.put("rocksdb.config.setter", BoundedRocksDB.class);
    s.put(BoundedRocksDB.BUDGET, job.memoryBytes());
    // For trying other settings: JAVA_TOOL_OPTIONS=-Dstreams.NAME=VALUE.
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("streams.")) {
        s.put(name.substring("streams.".length()), System.getProperty(name));
      }
    }
    return s;
  }
}
