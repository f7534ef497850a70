package millrace.bench;

import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.LongFunction;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.api.connector.source.lib.util.IteratorSourceEnumerator;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A source whose two readers take its records in turn. Unlike DataGeneratorSource it boxes nothing,
 * and emits many records for each poll.
 */
record Generated<T>(long records, Generator<T> generator)
    implements Source<T, NumberSequenceSplit, Collection<NumberSequenceSplit>> {

  /** Gives each reader a function from a record's number to the record, which may be one object throughout. */
  interface Generator<T> extends Serializable {
    LongFunction<T> open();
  }

  static final int READERS = 2;
  private static final int BATCH = 256;

  DataStream<T> read(StreamExecutionEnvironment env, WatermarkStrategy<T> watermarks, TypeInformation<T> type) {
    return env.fromSource(this, watermarks, "generated", type).setParallelism(READERS);
  }

  @Override
  public SourceReader<T, NumberSequenceSplit> createReader(SourceReaderContext context) {
    LongFunction<T> make = generator.open();
    return new SourceReader<>() {
      private long next = context.getIndexOfSubtask(), read;

      @Override
      public InputStatus pollNext(ReaderOutput<T> out) {
        if (read == 0) {
          Meter.current.reading();
        }
        for (int i = 0; i < BATCH && next < records; i++, read++, next += READERS) {
          out.collect(make.apply(next));
        }
        if (next < records) {
          return InputStatus.MORE_AVAILABLE;
        }
        Meter.current.read(read);
        return InputStatus.END_OF_INPUT;
      }

      @Override
      public List<NumberSequenceSplit> snapshotState(long checkpoint) {
        return List.of(new NumberSequenceSplit("rest", next, Long.MAX_VALUE));
      }

      @Override
      public void addSplits(List<NumberSequenceSplit> splits) {
        splits.forEach(split -> next = split.from());
      }

      @Override
      public CompletableFuture<Void> isAvailable() {
        return CompletableFuture.completedFuture(null);
      }

      @Override
      public void start() {}

      @Override
      public void notifyNoMoreSplits() {}

      @Override
      public void close() {}
    };
  }

  @Override
  public Boundedness getBoundedness() {
    return Boundedness.BOUNDED;
  }

  @Override
  public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> createEnumerator(
      SplitEnumeratorContext<NumberSequenceSplit> context) {
    return restoreEnumerator(context, List.of());
  }

  @Override
  public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> restoreEnumerator(
      SplitEnumeratorContext<NumberSequenceSplit> context, Collection<NumberSequenceSplit> splits) {
    return new IteratorSourceEnumerator<>(context, splits);
  }

  @Override
  public SimpleVersionedSerializer<NumberSequenceSplit> getSplitSerializer() {
    return new NumberSequenceSource(0, 0).getSplitSerializer();
  }

  @Override
  public SimpleVersionedSerializer<Collection<NumberSequenceSplit>> getEnumeratorCheckpointSerializer() {
    return new NumberSequenceSource(0, 0).getEnumeratorCheckpointSerializer();
  }
}
