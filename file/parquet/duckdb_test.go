package parquet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/connector"
	"github.com/millrace-streams/millrace/file"
)

type base struct{ ID int64 }

type everything struct {
	base
	OK     bool
	I8     int8
	I16    int16
	I32    int32
	U8     uint8
	U16    uint16
	U32    uint32
	U64    uint64
	F32    float32
	F64    float64
	Text   string `csv:"label"`
	Blob   []byte
	Addr   netip.Addr `json:"address"`
	Key    [16]byte   `parquet:"key,uuid"`
	At     time.Time  `parquet:",nanos"`
	Micros time.Time
	Millis time.Time `parquet:",millis,omitzero"`
	Day    time.Time `parquet:",date"`
	Price  string    `parquet:",decimal(9, 2)"`
	Wide   *big.Rat  `parquet:",decimal(38,10)"`
	Wait   time.Duration
	Maybe  millrace.Optional[int32]
	Grid   [][]*int16
	Pair   [2]float64
	Items  []item
	Counts map[string][]int64
	Inner  *struct{ Tags []string }
	Skip   chan int `parquet:"-"`
}

func everythings() []everything {
	at := time.Date(2024, 2, 29, 23, 59, 58, 123456789, time.UTC)
	wide, _ := new(big.Rat).SetString("-1234567890123456789012345678.0123456789")
	return []everything{{
		base: base{math.MinInt64}, OK: true, I8: -128, I16: -300, I32: math.MinInt32, U8: 255, U16: 65535, U32: math.MaxUint32, U64: math.MaxUint64,
		F32: 1.5, F64: math.Inf(-1), Text: "é=1", Blob: []byte{0xff, 0}, Addr: netip.MustParseAddr("::1"), Key: [16]byte{0x80, 15: 1},
		At: at, Micros: at.Truncate(time.Microsecond), Millis: at.Truncate(time.Millisecond), Day: at.Truncate(24 * time.Hour),
		Price: "-0.05", Wide: wide, Wait: time.Second, Maybe: millrace.Some[int32](0), Grid: [][]*int16{{new(int16(1)), nil}, {}, nil}, Pair: [2]float64{1, 2},
		Items: []item{{"a", 1}, {"b", 2}}, Counts: map[string][]int64{"k": {7, 8}}, Inner: &struct{ Tags []string }{},
	}, {
		At: time.Unix(-1, 1000).UTC(), Price: "9999999.99", Items: []item{}, Counts: map[string][]int64{},
	}}
}

func TestEveryTypeComesBack(t *testing.T) {
	equal(t, readAll(t, Source[everything](fileOf(t, everythings()...))), everythings())
}

func TestDuckDBReadsTheSink(t *testing.T) {
	t.Parallel()
	path := fileOf(t, everythings()...)

	// These fill several pages, and some outgrow a dictionary.
	type long struct {
		N          int32
		U          uint32
		Few, Later string
		Odd        *bool
		List       []int
	}
	rows, sum := make([]long, 45_000), 0
	for i := range rows {
		rows[i] = long{N: int32(i - 100), U: uint32(i) * 90_000, Few: fmt.Sprint("é", i%7), Later: "same", List: make([]int, i%3)}
		if sum += i % 3; i%2 == 1 {
			rows[i].Odd = new(i%4 == 1)
		}
		if i >= 20_000 {
			rows[i].Later = fmt.Sprintf("%060d", i)
		}
	}
	many := fileOf(t, rows...)
	equal(t, readAll(t, Source[long](many)), rows)

	got := duckDB(t,
		fmt.Sprintf("select column_name || ' ' || column_type from (describe '%s')", path),
		fmt.Sprintf("select concat_ws(' | ', *columns(*)) from (select coalesce(columns(*)::varchar, 'null') from '%s')", path),
		fmt.Sprintf("select concat_ws(' ', count(*), sum(len(List)), count(distinct Few), count(distinct Later), count(Odd), count_if(Odd), max(Later)) from '%s'", many),
		fmt.Sprintf("select concat_ws(' ', stats_min_value, stats_max_value, stats_null_count) from parquet_metadata('%s') limit 5", many),
	)
	equal(t, strings.Join(got[0], ", "), "ID BIGINT, OK BOOLEAN, I8 TINYINT, I16 SMALLINT, I32 INTEGER, U8 UTINYINT, U16 USMALLINT, U32 UINTEGER, U64 UBIGINT, "+
		"F32 FLOAT, F64 DOUBLE, label VARCHAR, Blob BLOB, address VARCHAR, key UUID, At TIMESTAMPTZ_NS, Micros TIMESTAMP WITH TIME ZONE, Millis TIMESTAMP WITH TIME ZONE, "+
		`Day DATE, Price DECIMAL(9,2), Wide DECIMAL(38,10), Wait BIGINT, Maybe INTEGER, Grid SMALLINT[][], Pair DOUBLE[], Items STRUCT("Name" VARCHAR, N BIGINT)[], `+
		"Counts MAP(VARCHAR, BIGINT[]), Inner STRUCT(Tags VARCHAR[])")
	equal(t, got[1], []string{
		`-9223372036854775808 | true | -128 | -300 | -2147483648 | 255 | 65535 | 4294967295 | 18446744073709551615 | 1.5 | -inf | é=1 | \xFF\x00 | ::1 | ` +
			"80000000-0000-0000-0000-000000000001 | 2024-02-29 23:59:58.123456789+00 | 2024-02-29 23:59:58.123456+00 | 2024-02-29 23:59:58.123+00 | 2024-02-29 | " +
			"-0.05 | -1234567890123456789012345678.0123456789 | 1000000000 | 0 | [[1, NULL], [], NULL] | [1.0, 2.0] | [{'Name': a, 'N': 1}, {'Name': b, 'N': 2}] | {k=[7, 8]} | {'Tags': NULL}",
		"0 | false | 0 | 0 | 0 | 0 | 0 | 0 | 0 | 0.0 | 0.0 |  | null |  | 00000000-0000-0000-0000-000000000000 | 1969-12-31 23:59:59.000001+00 | 0001-01-01 00:00:00+00 | null | " +
			"0001-01-01 | 9999999.99 | null | 0 | null | null | [0.0, 0.0] | [] | {} | null",
	})
	equal(t, got[2], []string{fmt.Sprintf("45000 %d 7 25001 22500 11250 same", sum)})
	equal(t, got[3], []string{"-100 44899 0", "0 4049910000 0", "é0 é6 0", rows[20_000].Later + " same 0", "22500"})
}

func TestDuckDBsFilesAreRead(t *testing.T) {
	t.Parallel()
	type row struct {
		I, Spread              int64
		Half                   float64
		Text, ID, Wide, Narrow string
		Day, Zoned, Ms, Us, Ns time.Time
		Clock                  time.Duration
		List                   []millrace.Optional[int]
		Part                   string
	}
	const n = 2100
	var want []row
	for i := range int64(n) {
		at := time.Date(1969, 12, 31, 23, 59, 59, 0, time.UTC).Add(time.Duration(i) * time.Second)
		want = append(want, row{
			i, i * i * i * 900_000_000 * (1 - i%2*2), float64(i) / 2, fmt.Sprint("row ", i), "00112233-4455-6677-8899-aabbccddeeff", fmt.Sprintf("-%d.%025d", i+1, 0), "0.07",
			time.Date(1969, 12, 31+int(i), 0, 0, 0, 0, time.UTC), at, at, at, at, time.Hour + time.Microsecond, []millrace.Optional[int]{millrace.Some(int(i)), {}}, "a/b c",
		})
	}
	dir := t.TempDir()
	statements := []string{fmt.Sprintf(`create table t as select i, i*i*i*900000000*(1-i%%2*2) spread, i/2 half, 'row ' || i as text,
		uuid '00112233-4455-6677-8899-aabbccddeeff' id, (-i-1)::decimal(38,25) wide, 0.07::decimal(4,2) narrow, date '1969-12-31' + i::int as day,
		timestamp '1969-12-31 23:59:59' + to_seconds(i) us, us::timestamptz zoned, us::timestamp_ms ms, us::timestamp_ns ns,
		time '01:00:00.000001' clock, [i, null] list, 'a/b c' part from range(%d) t(i)`, n)}
	codecs := []string{"uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4_raw"}
	for i, codec := range codecs {
		statements = append(statements, fmt.Sprintf("copy t to '%s/%s' (format parquet, partition_by part, compression %[2]s, parquet_version v%d, row_group_size 2048)", dir, codec, 2-i%2))
	}
	duckDB(t, statements...)
	for _, codec := range codecs {
		equal(t, readAll(t, Source[row](filepath.Join(dir, codec, "*", "*"), Options{Zone: time.UTC})), want)
	}

	// A file resumes in and between its two row groups, also once its time has changed.
	pattern := filepath.Join(dir, "zstd", "*", "*")
	paths, err := filepath.Glob(pattern)
	check(t, err)
	type some struct {
		I    int
		List []*int
	}
	position, done := "", 0
	for i, count := range []int{2047, 1, 1, 1, 1, 1} {
		if i%2 == 0 {
			check(t, os.Chtimes(paths[0], time.Time{}, time.Unix(int64(i), 0)))
		}
		var rows []connector.Row[some]
		position, rows, err = positionAfter[some](t, paths[0], position, count)
		check(t, err)
		equal(t, rows[0].Value, some{done, []*int{&done, nil}})
		done += count
	}

	_, err = readRows(t, Source[row](pattern))
	wantError(t, err, "column us has timestamps with no zone; set parquet.Options.Zone")
	east := time.FixedZone("", 3600)
	first := readAll(t, Source[row](pattern, Options{Zone: east}))[0]
	equal(t, []time.Time{first.Us.UTC(), first.Day.UTC(), first.Zoned}, []time.Time{want[0].Us.Add(-time.Hour), want[0].Day.Add(-time.Hour), want[0].Zoned})
}

func TestDuckDBReadsPartitionsWithEqualValues(t *testing.T) {
	t.Parallel()
	type row struct {
		N    int
		At   time.Time
		Text millrace.Optional[string] `json:"text" csv:"text"`
	}
	at := time.Date(2024, 1, 31, 23, 30, 0, 0, time.UTC)
	rows := []row{{At: at}}
	for i, text := range []string{
		"EWR", "ewr", "", ".", "..", "../x", "a/b", `a\b`, "a=b", "%41", " ", "a+b c", "*?[", "a\nb", "é", "e\u0301", "日本", "NULL", "null", "__HIVE_DEFAULT_PARTITION__", strings.Repeat("x", 250),
		"007", "-0", "0x10", "0b1", "2024-1-5", "inf", "-Infinity", "epoch", "2024-01-05T10", "1e3", "5", "2024-01-05",
	} {
		rows = append(rows, row{i + 1, at.Add(time.Duration(i) * time.Hour), millrace.Some(text)})
	}
	const by = "day(At), text"
	east, dir := time.FixedZone("", 3600), t.TempDir()
	o := file.Options{PartitionBy: by, Zone: east}
	write(t, Sink[row](dir, Options{PartitionBy: by, Zone: east}), rows...)
	write(t, file.CSVSink[row](dir, o), rows...)
	write(t, file.JSONLinesSink[row](dir, o), rows...)

	var queries []string
	for ext, s := range map[string]connector.Source[row]{
		"parquet": Source[row](dir + "/*/*/*.parquet"), "csv": file.CSV[row](dir + "/*/*/*.csv"), "jsonl": file.JSONLines[row](dir + "/*/*/*.jsonl"),
	} {
		got := readAll(t, s)
		if slices.SortFunc(got, func(a, b row) int { return cmp.Compare(a.N, b.N) }); ext == "csv" {
			got[3].Text.Present = true // CSV has no empty string apart from an absent one.
		}
		equal(t, got, rows)
		queries = append(queries, fmt.Sprintf("select json_array(At_day, text) from '%s/**/*.%s' order by N", dir, ext))
	}
	// DuckDB picks a folder's type from the values that it sees, so each is also read alone.
	paths, err := filepath.Glob(dir + "/*/*/*.parquet")
	check(t, err)
	for _, path := range paths {
		queries = append(queries, fmt.Sprintf("select N || ' ' || coalesce(text::varchar, '') from '%s'", path))
	}
	results := duckDB(t, queries...)
	for _, got := range results[:3] {
		equal(t, len(got), len(rows))
		for i, text := range got {
			var values [2]millrace.Optional[string]
			check(t, json.Unmarshal([]byte(text), &values))
			equal(t, values, [2]millrace.Optional[string]{millrace.Some(rows[i].At.In(east).Format(time.DateOnly)), rows[i].Text})
		}
	}
	for _, got := range results[3:] {
		if !slices.ContainsFunc(rows, func(r row) bool { return fmt.Sprint(r.N, " ", r.Text.Value) == got[0] }) {
			t.Errorf("DuckDB reads %q", got)
		}
	}
}
