package millrace.bench;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.WriteBufferManager;

/** Gives all the RocksDB stores one memory budget. They keep Kafka Streams' bloom filters. */
public final class BoundedRocksDB implements RocksDBConfigSetter {
  static final String BUDGET = "bench.rocksdb.bytes";

  private static Cache cache;
  private static WriteBufferManager buffers;

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    synchronized (BoundedRocksDB.class) {
      if (cache == null) {
        long budget = (Long) settings.get(BUDGET);
        cache = new LRUCache(budget, -1, false, 0.1);
        buffers = new WriteBufferManager(budget / 2, cache);
      }
    }
    var tables = (BlockBasedTableConfig) options.tableFormatConfig();
    tables.setBlockCache(cache).setCacheIndexAndFilterBlocks(true).setCacheIndexAndFilterBlocksWithHighPriority(true);
    options.setTableFormatConfig(tables);
    options.setWriteBufferManager(buffers);
  }

  @Override
  public void close(String store, Options options) {}
}
