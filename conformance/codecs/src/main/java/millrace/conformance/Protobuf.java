package millrace.conformance;

import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import com.google.protobuf.TimestampProto;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;

final class Protobuf {
  private static final String ORDER = """
      id: -9223372036854775808  status: PAID  at { seconds: -14182940 nanos: 123456789 }
      lines { item: "Zoë 🌊" price { currency: "EUR" cents: -128005 } }  lines {}
      counts { key: "a" value: -1 }  counts { key: "b" value: 0 }
      discount: 0  codes: [1, 4294967295]  token: "\\000\\377"
      """;

  private Protobuf() {}

  static void exchange(Path fromGo, Path testdata) throws Exception {
    // The types come from the schemas as the codec registered them.
    FileDescriptor money = file(fromGo.resolve("money.schema"));
    Descriptor type = file(fromGo.resolve("order.schema"), TimestampProto.getDescriptor(), money).findMessageTypeByName("Order");
    DynamicMessage.Builder order = DynamicMessage.newBuilder(type);
    TextFormat.merge(ORDER, order);
    Peer.expect("order.pb", DynamicMessage.parseFrom(type, Files.readAllBytes(fromGo.resolve("order.pb"))), order.build());
    Files.write(testdata.resolve("order.bin"), order.build().toByteArray());
  }

  private static FileDescriptor file(Path schema, FileDescriptor... imports) throws Exception {
    return FileDescriptor.buildFrom(FileDescriptorProto.parseFrom(Base64.getDecoder().decode(Files.readAllBytes(schema))), imports);
  }
}
