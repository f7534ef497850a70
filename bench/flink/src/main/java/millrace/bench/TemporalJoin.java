package millrace.bench;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.InternalTimer;
import org.apache.flink.streaming.api.operators.InternalTimerService;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.Triggerable;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Joins each probe to its key's row as of its time, once the watermark has passed that. It asks less
 * of RocksDB than the temporal join of Flink's SQL, which iterates over a map for each side: a key's
 * versions are one value, and a waiting probe is only a timer on the heap.
 */
final class TemporalJoin extends AbstractStreamOperator<Tuple3<Long, Long, byte[]>>
    implements OneInputStreamOperator<Tuple3<Long, Long, byte[]>, Tuple3<Long, Long, byte[]>>, Triggerable<Long, VoidNamespace> {
  private final long history;
  private transient ValueState<List<Tuple2<Long, byte[]>>> state; // times and texts, oldest first
  private transient InternalTimerService<VoidNamespace> probes;

  TemporalJoin(long history) {
    this.history = history;
  }

  @Override
  public void open() throws Exception {
    state = getRuntimeContext().getState(new ValueStateDescriptor<>("versions", Types.LIST(Types.TUPLE(Types.LONG, Large.BYTES))));
    probes = getInternalTimerService("probes", VoidNamespaceSerializer.INSTANCE, this);
  }

  @Override
  public void processElement(StreamRecord<Tuple3<Long, Long, byte[]>> record) throws Exception {
    var event = record.getValue();
    if (event.f2.length == 0) {
      probes.registerEventTimeTimer(VoidNamespace.INSTANCE, event.f1);
      return;
    }
    var versions = versions();
    versions.add(upTo(versions, event.f1), Tuple2.of(event.f1, event.f2));
    int expired = upTo(versions, Math.max(probes.currentWatermark(), 0) - history) - 1;
    state.update(expired > 0 ? new ArrayList<>(versions.subList(expired, versions.size())) : versions);
  }

  @Override
  public void onEventTime(InternalTimer<Long, VoidNamespace> probe) throws Exception {
    var versions = versions();
    int valid = upTo(versions, probe.getTimestamp()) - 1;
    if (valid >= 0) {
      output.collect(new StreamRecord<>(Tuple3.of(probe.getKey(), probe.getTimestamp(), versions.get(valid).f1), probe.getTimestamp()));
    }
  }

  @Override
  public void onProcessingTime(InternalTimer<Long, VoidNamespace> timer) {}

  private List<Tuple2<Long, byte[]>> versions() throws Exception {
    var versions = state.value();
    return versions == null ? new ArrayList<>() : versions;
  }

  /** Counts the versions that are no later than a time. */
  private static int upTo(List<Tuple2<Long, byte[]>> versions, long time) {
    int n = versions.size();
    while (n > 0 && versions.get(n - 1).f0 > time) {
      n--;
    }
    return n;
  }
}
