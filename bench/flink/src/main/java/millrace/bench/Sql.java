package millrace.bench;

import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.Row;

/** Runs Flink SQL between generated records and a digest. Rows come and go as RowData, so that no field is converted. */
final class Sql {
  private final StreamExecutionEnvironment env;
  final StreamTableEnvironment tables;

  Sql(StreamExecutionEnvironment env) {
    this.env = env;
    this.tables = StreamTableEnvironment.create(env);
  }

  /** Makes a view of some BIGINT columns. With watermarks, it also has the event time as the column ts. */
  void view(String name, List<String> columns, Generated<RowData> rows, WatermarkStrategy<RowData> watermarks) {
    DataType type = DataTypes.ROW(columns.stream().map(c -> DataTypes.FIELD(c, DataTypes.BIGINT().notNull())).toList());
    var schema = Schema.newBuilder();
    if (watermarks == null) {
      watermarks = WatermarkStrategy.noWatermarks();
    } else {
      schema.columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime").watermark("ts", "SOURCE_WATERMARK()");
    }
    schema.columnByExpression("pt", "PROCTIME()");
    var stream = rows.read(env, watermarks, InternalTypeInfo.of((RowType) type.getLogicalType()));
    tables.createTemporaryView(name, tables.fromDataStream(stream, schema.build()));
  }

  /** Returns the rows of a query that only inserts. */
  DataStream<RowData> inserts(String query) {
    Table table = tables.sqlQuery(query);
    return tables.toDataStream(table, internal(table));
  }

  /** Returns the upserts and deletes of a query whose rows have a key. */
  DataStream<Row> upserts(String query, String... key) {
    return tables.toChangelogStream(tables.sqlQuery(query), Schema.newBuilder().primaryKey(key).build(), ChangelogMode.upsert());
  }

  private static DataType internal(Table table) {
    return table.getResolvedSchema().toPhysicalRowDataType().bridgedTo(RowData.class);
  }
}
