package millrace.conformance;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.LongDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;

/** The Java side of the tests in kafka/java_test.go, which run on a real broker. */
public final class Interop {
  public static void main(String[] args) throws IOException {
    switch (args[0]) {
      case "count" -> count(args[1], args[2], args[3], args[4], args[5], args[6], args[7]);
      case "look-up" -> lookUp(args[1], args[2], args[3], args[4], args[5], args[6]);
      case "read" -> read(args[1], args[2]);
      default -> throw new IllegalArgumentException(args[0]);
    }
  }

  /** Counts words, and words by their last letter, until standard input ends. */
  private static void count(
      String brokers, String application, String guarantee, String stateDir, String words, String counts, String endings)
      throws IOException {
    var builder = new StreamsBuilder();
    KStream<String, Long> stream = builder.stream(words);
    stream.groupByKey().count(Materialized.as("counts")).toStream().to(counts);
    stream.groupBy((word, n) -> word.substring(word.length() - 1)).count(Materialized.as("endings")).toStream().to(endings);
    run(builder, brokers, application, guarantee, stateDir, new Properties());
  }

  /** Answers each ask with its key's row, from a table that has no changelog, and counts the asks. */
  private static void lookUp(String brokers, String application, String stateDir, String rows, String asks, String out)
      throws IOException {
    var builder = new StreamsBuilder();
    KTable<String, Long> table = builder.table(rows, Materialized.as("rows"));
    KStream<String, Long> stream = builder.stream(asks);
    stream.leftJoin(table, (ask, row) -> row == null ? 0L : row).to(out);
    stream.groupByKey().count(Materialized.as("asked"));
    var settings = new Properties();
    settings.put("topology.optimization", "all");
    run(builder, brokers, application, "exactly_once_v2", stateDir, settings);
  }

  private static void run(
      StreamsBuilder builder, String brokers, String application, String guarantee, String stateDir, Properties settings)
      throws IOException {
    settings.put("bootstrap.servers", brokers);
    settings.put("application.id", application);
    settings.put("processing.guarantee", guarantee);
    settings.put("state.dir", stateDir);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.LongSerde.class);
    settings.put("commit.interval.ms", 100);
    // A closed instance stays in its group for this long.
    settings.put("session.timeout.ms", 3000);
    settings.put("heartbeat.interval.ms", 500);
    try (var streams = new KafkaStreams(builder.build(settings), settings)) {
      streams.setUncaughtExceptionHandler(
          failure -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
          });
      streams.start();
      System.in.readAllBytes();
    }
  }

  /** Prints a topic's committed records, and fails at one that Java would have put elsewhere. */
  private static void read(String brokers, String topic) throws IOException {
    Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new LongDeserializer())) {
      var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          if (record.partition() != BuiltInPartitioner.partitionForKey(utf8(record.key()), partitions.size())) {
            throw new IllegalStateException("in the wrong partition: " + record);
          }
          System.out.write(utf8(record.key() + "=" + record.value() + "\n"));
        }
      }
    }
    System.out.flush();
  }

  private static byte[] utf8(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
