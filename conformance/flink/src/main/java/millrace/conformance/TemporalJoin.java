package millrace.conformance;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.generated.GeneratedJoinCondition;
import org.apache.flink.table.runtime.operators.join.temporal.TemporalRowTimeJoinOperator;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.VarCharType;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.Collector;

/** Runs the operator that Flink SQL uses for {@code JOIN ... FOR SYSTEM_TIME AS OF} an event time. */
final class TemporalJoin {
    private static final int KEY = 0;
    private static final int VALUE = 1;
    private static final int TIME = 2;
    private static final int COLUMNS = 3;
    private static final long ABSENT = 99;

    private static final InternalTypeInfo<RowData> ROW =
            InternalTypeInfo.ofFields(VarCharType.STRING_TYPE, new BigIntType(), new BigIntType());
    private static final InternalTypeInfo<RowData> JOINED = InternalTypeInfo.ofFields(
            VarCharType.STRING_TYPE, new BigIntType(), new BigIntType(), VarCharType.STRING_TYPE, new BigIntType(), new BigIntType());

    /** The operator takes what a join asks beyond equal keys as source code. */
    private static final String ANY_PAIR = """
            import org.apache.flink.table.data.RowData;
            public class AnyPair extends org.apache.flink.api.common.functions.AbstractRichFunction
                    implements org.apache.flink.table.runtime.generated.JoinCondition {
                public AnyPair(Object[] references) {}
                public boolean apply(RowData left, RowData right) { return true; }
            }
            """;

    private TemporalJoin() {}

    static SingleOutputStreamOperator<Event> of(DataStream<Event> stream, DataStream<Event> table, boolean left) {
        var condition = new GeneratedJoinCondition("AnyPair", ANY_PAIR, new Object[0]);
        return rows(stream).connect(rows(table))
                .transform("temporal join", JOINED, new TemporalRowTimeJoinOperator(ROW, ROW, condition, TIME, TIME, 0, 0, left))
                // In SQL a row's time is a column, here the stream's.
                .assignTimestampsAndWatermarks(WatermarkStrategy.<RowData>noWatermarks().withTimestampAssigner((row, none) -> row.getLong(TIME)))
                .map(TemporalJoin::result, Event.TYPE);
    }

    private static Event result(RowData row) {
        long found = row.isNullAt(COLUMNS + VALUE) ? ABSENT : row.getLong(COLUMNS + VALUE);
        return new Event(row.getString(KEY).toString(), Operators.pair(row.getLong(VALUE), found));
    }

    private static KeyedStream<RowData, String> rows(DataStream<Event> events) {
        return events.process(new ProcessFunction<Event, RowData>() {
            @Override
            public void processElement(Event event, Context context, Collector<RowData> out) {
                var kind = event.value == null ? RowKind.DELETE : RowKind.INSERT;
                out.collect(GenericRowData.ofKind(kind, StringData.fromString(event.key), event.value, context.timestamp()));
            }
        }, ROW).keyBy(row -> row.getString(KEY).toString(), Types.STRING);
    }
}
