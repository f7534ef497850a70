package millrace.bench;

import java.io.Serializable;
import java.util.HashMap;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * A sink that counts its rows and sums their hashes. It also counts the completed checkpoints that
 * passed it before its input ended. It is chained to the operator before it.
 */
final class Digest<T> extends AbstractStreamOperator<Void> implements OneInputStreamOperator<T, Void> {
  interface ToLong<T> extends Serializable {
    long of(T row);
  }

  private final ToLong<T> hash, key;
  private final HashMap<Long, Long> last = new HashMap<>();
  private long rows, sum, checkpoints, lastPeriodic;
  private boolean finished;

  private Digest(ToLong<T> hash, ToLong<T> key) {
    this.hash = hash;
    this.key = key;
  }

  static <T> void all(DataStream<T> rows, ToLong<T> hash) {
    lastOfEach(rows, null, hash);
  }

  static <T> void lastOfEach(DataStream<T> rows, ToLong<T> key, ToLong<T> hash) {
    rows.transform("digest", Types.VOID, new Digest<>(hash, key)).setParallelism(rows.getParallelism());
  }

  @Override
  public void processElement(StreamRecord<T> record) {
    if (rows++ == 0) {
      Meter.current.writing();
    }
    if (key == null) {
      sum += hash.of(record.getValue());
    } else {
      last.put(key.of(record.getValue()), hash.of(record.getValue()));
    }
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpoint) {
    if (!finished) {
      lastPeriodic = checkpoint;
    }
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) throws Exception {
    super.notifyCheckpointComplete(checkpoint);
    if (checkpoint <= lastPeriodic) {
      checkpoints++;
    }
  }

  @Override
  public void finish() {
    finished = true;
  }

  @Override
  public void close() throws Exception {
    last.values().forEach(h -> sum += h);
    Meter.current.wrote(key == null ? rows : last.size(), sum, checkpoints);
    super.close();
  }
}
