package millrace.conformance;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.Utf8;

final class Avro {
  private static final GenericData DATA = GenericData.get(); // the one that records compare by
  private static final Instant AT = Instant.parse("1969-07-20T20:17:40.123456Z");

  static {
    DATA.addLogicalTypeConversion(new Conversions.DecimalConversion());
    DATA.addLogicalTypeConversion(new TimeConversions.DateConversion());
    DATA.addLogicalTypeConversion(new TimeConversions.TimestampMicrosConversion());
  }

  private Avro() {}

  static void exchange(Path fromGo, Path testdata) throws IOException {
    GenericRecord order = order(schema(testdata.resolve("order-v2.avsc")));
    Peer.expect("order.avro", read(order.getSchema(), fromGo.resolve("order.avro")), order);
    Peer.expect(
        "derived.avro",
        read(schema(fromGo.resolve("derived.avsc")), fromGo.resolve("derived.avro")).toString(),
        "{\"page\": \"/a\", \"visits\": -3, \"from\": null, \"at\": 1500}");

    write(testdata.resolve("order-v2.bin"), order, false);
    write(testdata.resolve("order-v2-blocks.bin"), order, true);
    write(testdata.resolve("order-v1.bin"), oldOrder(schema(testdata.resolve("order-v1.avsc"))), true);
  }

  private static GenericRecord order(Schema schema) {
    Schema line = schema.getField("lines").schema().getElementType();
    return new GenericRecordBuilder(schema)
        .set("id", Long.MIN_VALUE)
        .set("customer", "Zoë 🌊")
        .set("at", AT)
        .set("status", new GenericData.EnumSymbol(schema.getField("status").schema(), "PAID"))
        .set("note", "")
        .set("gift", false)
        .set("total", new BigDecimal("-1280.05"))
        .set("due", LocalDate.of(2024, 2, 29))
        .set("token", ByteBuffer.wrap(new byte[] {0, -1}))
        .set("code", new GenericData.Fixed(schema.getField("code").schema(), new byte[] {1, -2}))
        .set("counts", Map.of(new Utf8("a"), Integer.MAX_VALUE))
        .set("lines", List.of(
            new GenericRecordBuilder(line).set("price", 0.1).set("weight", 1.5f).build(),
            new GenericRecordBuilder(line).set("price", Double.NEGATIVE_INFINITY).set("weight", 0f).build()))
        .build();
  }

  private static GenericRecord oldOrder(Schema schema) {
    return new GenericRecordBuilder(schema)
        .set("id", -7)
        .set("coupon", List.of("x", "y"))
        .set("client", "Ada")
        .set("at", AT)
        .set("status", new GenericData.EnumSymbol(schema.getField("status").schema(), "HELD"))
        .build();
  }

  private static Schema schema(Path file) throws IOException {
    return new Schema.Parser().parse(file.toFile());
  }

  private static GenericRecord read(Schema schema, Path file) throws IOException {
    BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(Files.readAllBytes(file), null);
    GenericRecord record = new GenericDatumReader<GenericRecord>(schema, schema, DATA).read(null, decoder);
    if (!decoder.isEnd()) {
      throw new AssertionError(file + " goes on after its record");
    }
    return record;
  }

  /** With blocks, each array and map is preceded by its size in bytes. */
  private static void write(Path file, GenericRecord record, boolean blocks) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    EncoderFactory encoders = EncoderFactory.get();
    Encoder encoder = blocks ? encoders.blockingBinaryEncoder(out, null) : encoders.binaryEncoder(out, null);
    new GenericDatumWriter<GenericRecord>(record.getSchema(), DATA).write(record, encoder);
    encoder.flush();
    Files.write(file, out.toByteArray());
  }
}
