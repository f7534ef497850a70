package millrace.conformance;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.InfoLogLevel;
import org.rocksdb.Options;

/** Makes RocksDB quick to open and close, which is most of what a scenario with a versioned store costs. */
public final class SmallRocksDB implements RocksDBConfigSetter {
    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
        options.setAllowFAllocate(false);
        options.setMaxFileOpeningThreads(1);
        options.setStatsDumpPeriodSec(0);
        options.setInfoLogLevel(InfoLogLevel.HEADER_LEVEL);
        options.setAvoidFlushDuringShutdown(true);
    }

    @Override
    public void close(String store, Options options) {}
}
