package millrace.bench;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams' side of bench/run. Its jobs share this JVM, whose compiled code stays warm. */
public final class Peer {
  /** The fields of the harness's Job that Kafka Streams uses. */
  record Job(String workload, long memoryBytes, int tasks, String dir, String brokers, String application, String input, String table) {}

  public static final class Bid {
    public long auction, bidder, price, time;
    public String channel, url, extra;
  }

  private static final ObjectReader BIDS = new ObjectMapper().readerFor(Bid.class);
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
    KStream<String, Long> output = switch (job.workload()) {
      case "count" -> input(builder, job).groupByKey().count(Materialized.as(Stores.inMemoryKeyValueStore("counts"))).toStream();
      case "windowed-count" -> countWindows(input(builder, job), GRACE);
      // A repartition topic mixes the times of its writers, and a short grace would drop records.
      case "rekey" -> countWindows(
          builder.stream(job.input(), Consumed.with(Serdes.String(), Serdes.ByteArray())).map((auction, json) -> priceByBidder(json)),
          Duration.ofHours(1));
      case "versioned-join" -> input(builder, job).join(
          builder.table(job.table(), Materialized.<String, Long>as(Stores.persistentVersionedKeyValueStore("prices", HISTORY))),
          (quantity, price) -> quantity * price);
      default -> throw new IllegalArgumentException("there is no workload " + job.workload());
    };
    output.to(job.application());
    return builder.build();
  }

  private static KStream<String, Long> input(StreamsBuilder builder, Job job) {
    return builder.stream(job.input());
  }

  private static KeyValue<String, Long> priceByBidder(byte[] json) {
    try {
      Bid bid = BIDS.readValue(json);
      return KeyValue.pair("user-" + bid.bidder, bid.price);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static KStream<String, Long> countWindows(KStream<String, Long> records, Duration grace) {
    return records.groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, grace))
        .count(Materialized.as(Stores.inMemoryWindowStore("counts", WINDOW.plus(grace), WINDOW, false)))
        .toStream((w, count) -> w.key() + "@" + w.window().start());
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
