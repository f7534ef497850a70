package millrace.conformance;

import java.nio.file.Path;

/** Reads the payloads that the Go tests wrote to a directory, and writes the ones that they read. */
public final class Peer {
  private Peer() {}

  public static void main(String[] args) throws Exception {
    Path fromGo = Path.of(args[0]);
    Path codecs = Path.of(args[1]);
    Avro.exchange(fromGo, codecs.resolve("avro/testdata"));
    Protobuf.exchange(fromGo, codecs.resolve("protobuf/testdata"));
    Connect.exchange(fromGo, codecs.resolve("debezium/testdata"));
  }

  static void expect(String name, Object got, Object want) {
    if (!want.equals(got)) {
      throw new AssertionError(name + ": got " + got + ", want " + want);
    }
    System.out.println("Java agrees on " + name);
  }
}
