package millrace.bench;

import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/** Reads bids from JSON Lines. One Jackson parser goes through a file's bytes, with no string for each line. */
public final class BidFiles extends SimpleStreamFormat<BidFiles.Bid> {
  public static final class Bid {
    public long auction, bidder, price, time;
    public String channel, url, extra;
  }

  private static final ObjectReader BIDS = new ObjectMapper().readerFor(Bid.class);

  /** Counts each auction's bids in windows of ten seconds. Only the key goes through the shuffle. */
  static void count(StreamExecutionEnvironment env, Peer.Job job) {
    var watermarks = WatermarkStrategy.<Bid>forBoundedOutOfOrderness(Duration.ofSeconds(1)).withTimestampAssigner((b, none) -> b.time);
    var counts = env.fromSource(FileSource.forRecordStreamFormat(new BidFiles(), new Path(job.files())).build(), watermarks, "bids")
        .setParallelism(Generated.READERS)
        .map(b -> b.auction, Types.LONG)
        .setParallelism(Generated.READERS)
        .keyBy(auction -> auction, Types.LONG)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new Windows.Sum<>(auction -> 1), new Windows.Tally(), Windows.COUNTER, Types.LONG, Nexmark.FOUR);
    Digest.all(counts, Nexmark::hashFour);
  }

  @Override
  public Reader<Bid> createReader(Configuration config, FSDataInputStream stream) throws IOException {
    Meter.current.reading();
    MappingIterator<Bid> bids = BIDS.readValues(stream);
    return new Reader<>() {
      private long read;

      @Override
      public Bid read() throws IOException {
        if (!bids.hasNextValue()) {
          return null;
        }
        read++;
        return bids.nextValue();
      }

      @Override
      public void close() throws IOException {
        Meter.current.read(read);
        bids.close();
      }
    };
  }

  @Override
  public TypeInformation<Bid> getProducedType() {
    return Types.POJO(Bid.class);
  }
}
