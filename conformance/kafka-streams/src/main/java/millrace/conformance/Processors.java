package millrace.conformance;

import static java.time.Duration.ofMillis;

import java.time.Instant;
import java.util.function.Function;
import millrace.conformance.Scenario.Node;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.ValueTransformerWithKey;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedKeyValueStore;
import org.apache.kafka.streams.state.VersionedRecord;
import org.apache.kafka.streams.state.WindowStore;

/** The scenarios' uses of the Processor API. A record's value picks the call to make, and what that finds is emitted. */
final class Processors {
    private Processors() {}

    static KStream<String, Long> process(StreamsBuilder builder, String name, Node node, KStream<String, Long> stream) {
        var keys = Serdes.String();
        var values = Serdes.Long();
        var history = ofMillis(node.history());
        StoreBuilder<?> store = switch (node.op()) {
            case "windowStore" -> Stores.windowStoreBuilder(Stores.inMemoryWindowStore(name, history, ofMillis(node.size()), false), keys, values);
            case "sessionStore" -> Stores.sessionStoreBuilder(Stores.inMemorySessionStore(name, history), keys, values);
            case "versionedStore" -> Stores.versionedKeyValueStoreBuilder(Stores.persistentVersionedKeyValueStore(name, history), keys, values);
            default -> Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), keys, values);
        };
        builder.addStateStore(store.withLoggingDisabled());
        return stream.process(() -> new Script(name, node), name);
    }

    /** Pairs each row with the number of updates that its key has had, deletes included. */
    static KTable<String, Long> transform(StreamsBuilder builder, String name, KTable<String, Long> table,
                                          Materialized<String, Long, KeyValueStore<Bytes, byte[]>> result) {
        String seen = name + "-seen";
        builder.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(seen), Serdes.String(), Serdes.Long()).withLoggingDisabled());
        return table.transformValues(() -> new ValueTransformerWithKey<String, Long, Long>() {
            private KeyValueStore<String, Long> updates;

            @Override
            public void init(org.apache.kafka.streams.processor.ProcessorContext context) {
                updates = context.getStateStore(seen);
            }

            @Override
            public Long transform(String key, Long v) {
                Long before = updates.get(key);
                long n = before == null ? 1 : before + 1;
                updates.put(key, n);
                return v == null ? null : Functions.pair(v, n);
            }

            @Override
            public void close() {}
        }, result, seen);
    }

    private static final class Script extends ContextualProcessor<String, Long, String, Long> {
        private final String name;
        private final Node node;
        private Record<String, Long> record;

        Script(String name, Node node) {
            this.name = name;
            this.node = node;
        }

        @Override
        public void init(ProcessorContext<String, Long> context) {
            super.init(context);
            if (node.op().startsWith("punctuate")) {
                var clock = node.op().equals("punctuateWallClock") ? PunctuationType.WALL_CLOCK_TIME : PunctuationType.STREAM_TIME;
                context.schedule(ofMillis(node.size()), clock, this::punctuate);
            }
        }

        private void punctuate(long time) {
            KeyValueStore<String, Long> store = context().getStateStore(name);
            context().forward(new Record<>("now", 0L, time));
            try (var rows = store.all()) {
                rows.forEachRemaining(row -> context().forward(new Record<>(row.key, row.value, time)));
            }
        }

        @Override
        public void process(Record<String, Long> r) {
            record = r;
            switch (node.op()) {
                case "keyValueStore" -> keyValue(context().getStateStore(name), r.key(), r.value());
                case "windowStore" -> window(context().getStateStore(name), r.key(), r.value(), r.timestamp());
                case "sessionStore" -> session(context().getStateStore(name), r.key(), r.value(), r.timestamp());
                case "versionedStore" -> versioned(context().getStateStore(name), r.key(), r.value(), r.timestamp());
                case "punctuateEventTime", "punctuateWallClock" -> context().<KeyValueStore<String, Long>>getStateStore(name).put(r.key(), r.value());
                default -> throw new IllegalArgumentException("there is no operator " + node.op());
            }
        }

        private void keyValue(KeyValueStore<String, Long> store, String key, long v) {
            String row = key + v / 11 % 3;
            switch ((int) (v % 11)) {
                case 0 -> store.delete(row);
                case 1 -> emit(row, store.get(row));
                case 2 -> emitAll(store.range("a0", row), k -> k);
                case 3 -> emitAll(store.reverseRange(row, "z9"), k -> k);
                case 4 -> emitAll(store.prefixScan(key, new StringSerializer()), k -> k);
                case 5 -> emitAll(store.all(), k -> k);
                default -> store.put(row, v);
            }
        }

        private void window(WindowStore<String, Long> store, String key, long v, long time) {
            long start = time - time % node.size();
            long from = Math.max(0, start - v / 7 % 4 * node.size());
            switch ((int) (v % 7)) {
                case 0 -> emit(key, store.fetch(key, from));
                case 1 -> emitAll(store.fetch(key, from, start), s -> key + ":" + s);
                case 2 -> emitAll(store.backwardFetch(key, Instant.ofEpochMilli(from), Instant.ofEpochMilli(start)), s -> key + ":" + s);
                case 3 -> store.put(key, null, from);
                default -> store.put(key, v, start);
            }
        }

        private void session(SessionStore<String, Long> store, String key, long v, long time) {
            long from = Math.max(0, time - v / 5 % 8);
            var session = new Windowed<>(key, new SessionWindow(from, time));
            switch ((int) (v % 5)) {
                case 0, 1 -> {
                    // The stores of Kafka Streams do not agree on an order, so the sessions are summed.
                    long sum = 0;
                    try (var found = store.findSessions(key, from, time)) {
                        while (found.hasNext()) {
                            var row = found.next();
                            sum += row.value * (1 + row.key.window().start() + 2 * row.key.window().end());
                        }
                    }
                    emit(key, sum);
                }
                case 2 -> store.remove(session);
                default -> store.put(session, v);
            }
        }

        private void versioned(VersionedKeyValueStore<String, Long> store, String key, long v, long time) {
            switch ((int) (v % 7)) {
                case 0 -> emitVersion(key, store.delete(key, time));
                case 1 -> emitVersion(key, store.get(key));
                case 2, 3 -> emitVersion(key, store.get(key, Math.max(0, time - v / 7 % 8)));
                default -> {
                    long next = store.put(key, v, time);
                    boolean rejected = next == VersionedKeyValueStore.PUT_RETURN_CODE_NOT_PUT;
                    emit(key + ":" + (rejected ? "rejected" : next < 0 ? "newest" : "until" + next), v);
                }
            }
        }

        private void emitVersion(String key, VersionedRecord<Long> version) {
            if (version != null) {
                emit(key + ":" + version.timestamp(), version.value());
            }
        }

        private <K> void emitAll(KeyValueIterator<K, Long> rows, Function<K, String> label) {
            try (rows) {
                rows.forEachRemaining(row -> emit(label.apply(row.key), row.value));
            }
        }

        private void emit(String key, Long value) {
            if (value != null) {
                context().forward(record.withKey(key).withValue(value));
            }
        }
    }
}
