package millrace.conformance;

import io.debezium.data.Envelope;
import io.debezium.data.Json;
import io.debezium.data.SpecialValueDecimal;
import io.debezium.data.VariableScaleDecimal;
import io.debezium.time.Interval;
import io.debezium.time.IsoDate;
import io.debezium.time.IsoTime;
import io.debezium.time.IsoTimestamp;
import io.debezium.time.MicroDuration;
import io.debezium.time.MicroTime;
import io.debezium.time.MicroTimestamp;
import io.debezium.time.NanoTime;
import io.debezium.time.NanoTimestamp;
import io.debezium.time.ZonedTime;
import io.debezium.time.ZonedTimestamp;
import io.debezium.transforms.ExtractNewRecordState;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Time;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/** Has Connect's JsonConverter write events that Debezium's own classes make, and read what Go writes. */
final class Connect {
  private static final LocalDateTime AT = LocalDateTime.parse("1969-07-20T20:17:40.123456789");
  private static final Instant MILLIS = Instant.parse("1969-07-20T20:17:40.123Z");
  private static final Instant DAY = Instant.parse("1969-07-20T00:00:00Z");
  private static final Instant CHANGED = Instant.parse("2025-03-03T10:00:00.5Z");

  private Connect() {}

  static void exchange(Path fromGo, Path testdata) throws IOException {
    Struct row = row();
    Schema sourceSchema = SchemaBuilder.struct().name("Source").field("table", Schema.STRING_SCHEMA).field("ts_ms", Schema.INT64_SCHEMA).build();
    Struct source = new Struct(sourceSchema).put("table", "orders").put("ts_ms", CHANGED.toEpochMilli());
    Envelope envelope = Envelope.defineSchema().withName("shop.orders.Envelope").withRecord(row.schema()).withSource(sourceSchema).build();
    Instant sent = CHANGED.plusSeconds(9);
    Map<String, Struct> records = new LinkedHashMap<>();
    records.put("key", new Struct(SchemaBuilder.struct().name("shop.orders.Key").field("id", Schema.INT64_SCHEMA).build()).put("id", 7L));
    records.put("update", envelope.update(row, row, source, sent));
    records.put("delete", envelope.delete(row, source, sent));
    records.put("truncate", envelope.truncate(source, sent));
    try (ExtractNewRecordState<SourceRecord> flatten = new ExtractNewRecordState<>()) {
      flatten.configure(Map.of("delete.tombstone.handling.mode", "rewrite"));
      for (String name : List.of("update", "delete")) {
        SourceRecord event = new SourceRecord(null, null, "orders", envelope.schema(), records.get(name));
        records.put("flattened-" + name, (Struct) flatten.apply(event).value());
      }
    }
    List<String> lines = new ArrayList<>();
    for (boolean schemas : new boolean[] {true, false}) {
      try (JsonConverter converter = converter(schemas)) {
        records.forEach((name, value) -> lines.add((schemas ? "wrapped-" : "plain-") + name + " "
            + new String(converter.fromConnectData("orders", value.schema(), value), StandardCharsets.UTF_8)));
      }
    }
    Files.write(testdata.resolve("events.txt"), lines);
    read(Files.readAllBytes(fromGo.resolve("connect.json")));
  }

  private static JsonConverter converter(boolean schemas) {
    JsonConverter converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", schemas), false);
    return converter;
  }

  private record Column(String name, SchemaBuilder schema, Object value) {}

  private static Struct row() {
    Schema variable = VariableScaleDecimal.schema();
    List<Column> columns = List.of(
        new Column("id", SchemaBuilder.int64(), 7L),
        new Column("note", SchemaBuilder.string().optional(), null),
        new Column("total", Decimal.builder(2), new BigDecimal("-1280.05")),
        new Column("large", Decimal.builder(4), new BigDecimal("-123456789012345678901234.0001")),
        new Column("rate", VariableScaleDecimal.builder(), VariableScaleDecimal.fromLogical(variable, new SpecialValueDecimal(new BigDecimal("0.005")))),
        new Column("doc", Json.builder(), "{\"a\": 1}"),
        new Column("date", io.debezium.time.Date.builder(), io.debezium.time.Date.toEpochDay(AT, null)),
        new Column("millis", io.debezium.time.Timestamp.builder(), MILLIS.toEpochMilli()),
        new Column("micros", MicroTimestamp.builder(), MicroTimestamp.toEpochMicros(AT, null)),
        new Column("nanos", NanoTimestamp.builder(), NanoTimestamp.toEpochNanos(AT, null)),
        new Column("zoned", ZonedTimestamp.builder(), ZonedTimestamp.toIsoString(AT.atOffset(ZoneOffset.UTC), ZoneOffset.UTC, null, null)),
        new Column("iso", IsoTimestamp.builder(), IsoTimestamp.toIsoString(AT, null)),
        new Column("iso_date", IsoDate.builder(), IsoDate.toIsoString(AT, null)),
        new Column("connect_date", Date.builder(), java.util.Date.from(DAY)),
        new Column("connect_millis", Timestamp.builder(), java.util.Date.from(MILLIS)),
        new Column("time", io.debezium.time.Time.builder(), io.debezium.time.Time.toMilliOfDay(AT.toLocalTime(), false)),
        new Column("micro_time", MicroTime.builder(), MicroTime.toMicroOfDay(AT.toLocalTime(), false)),
        new Column("nano_time", NanoTime.builder(), NanoTime.toNanoOfDay(AT.toLocalTime(), false)),
        new Column("zoned_time", ZonedTime.builder(), ZonedTime.toIsoString(AT.toLocalTime().atOffset(ZoneOffset.UTC), ZoneOffset.UTC, null)),
        new Column("iso_time", IsoTime.builder(), IsoTime.toIsoString(AT.toLocalTime(), false)),
        new Column("connect_time", Time.builder(), new java.util.Date(MILLIS.toEpochMilli() - DAY.toEpochMilli())),
        new Column("wait", MicroDuration.builder(), MicroDuration.durationMicros(0, 0, 1, 2, 3, 4.5, null)),
        new Column("interval", Interval.builder(), Interval.toIsoString(0, 0, 1, 2, 3, new BigDecimal("4.5"))));
    SchemaBuilder schema = SchemaBuilder.struct().name("shop.orders.Value").optional();
    columns.forEach(c -> schema.field(c.name, c.schema.build()));
    Struct row = new Struct(schema.build());
    columns.forEach(c -> row.put(c.name, c.value));
    return row;
  }

  private static void read(byte[] written) {
    try (JsonConverter converter = converter(true)) {
      Struct bill = (Struct) converter.toConnectData("bills", written).value();
      bill.validate();
      List<Object> values = new ArrayList<>();
      for (String name : List.of("id", "name", "note", "paid", "weight", "total", "tax", "at", "due", "opens", "exact", "tags", "counts")) {
        values.add(bill.get(name));
      }
      values.add(Arrays.toString(bill.getBytes("token")));
      values.add(bill.getStruct("line").get("quantity"));
      Peer.expect("Connect's wrapper", values, Arrays.asList(
          Long.MIN_VALUE, "Zo\u00eb \"\n", null, true, 0.1, new BigDecimal("-1280.05"), new BigDecimal("1.280"), java.util.Date.from(MILLIS), java.util.Date.from(DAY),
          new java.util.Date(90_000), MicroTimestamp.toEpochMicros(AT, null), List.of("a"), Map.of("k", 255), "[0, -1]", (short) 3));
    }
  }
}
