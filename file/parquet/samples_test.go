package parquet

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type (
	allTypes struct {
		ID, TinyintCol, SmallintCol, IntCol int32
		BoolCol                             bool
		BigintCol                           int64
		FloatCol                            float32
		DoubleCol                           float64
		DateStringCol, StringCol            string
		TimestampCol                        time.Time
	}
	decimal  struct{ Value json.Number }
	customer struct {
		CCustomerSk, CCurrentCdemoSk, CCurrentHdemoSk, CCurrentAddrSk, CFirstShiptoDateSk, CFirstSalesDateSk *int64
		CBirthDay, CBirthMonth, CBirthYear                                                                   *int64
		CCustomerID, CSalutation, CFirstName, CLastName, CPreferredCustFlag, CBirthCountry, CEmailAddress    *string
		CLastReviewDate, CLogin                                                                              *string
	}
	impala struct {
		ID            int64
		IntArray      []*int32
		IntArrayArray [][]*int32
		IntMap        map[string]*int32
		IntMapArray   []map[string]*int32
		NestedStruct  *struct {
			A *int32
			B []*int32
			C *struct {
				D [][]*struct {
					E *int32
					F *string
				}
			}
			G map[string]*struct{ H *struct{ I []*float64 } }
		}
	}
)

// sampleTypes has a row type with every column of each sample that DuckDB reads.
var sampleTypes = map[string]any{
	"alltypes_dictionary": allTypes{}, "alltypes_plain": allTypes{}, "alltypes_plain.snappy": allTypes{},
	"byte_array_decimal": decimal{}, "fixed_length_decimal": decimal{}, "int32_decimal": decimal{}, "int64_decimal": decimal{},
	"delta_byte_array": customer{}, "delta_encoding_optional_column": customer{},
	"byte_stream_split.zstd": struct {
		F32 float32
		F64 float64
	}{},
	"concatenated_gzip_members": struct{ LongCol uint64 }{},
	"datapage_v2.snappy": struct {
		A *string
		B int32
		C float64
		D bool
		E []int32
	}{},
	"list_columns": struct {
		Int64List []*int64
		UTF8List  []*string
	}{},
	"lz4_raw_compressed": struct {
		C0  int64
		C1  string
		V11 float64
	}{},
	"nested_lists.snappy": struct {
		A [][][]string
		B int
	}{},
	"nested_maps.snappy": struct {
		A map[string]map[int32]bool
		B int
		C float64
	}{},
	"null_list":            struct{ EmptyList []*int }{},
	"nullable.impala":      impala{},
	"nulls.snappy":         struct{ BStruct *struct{ BCInt *int } }{},
	"old_list_structure":   struct{ A [][]int }{},
	"rle_boolean_encoding": struct{ DatatypeBoolean *bool }{},
}

// foldKeys makes the keys of DuckDB's JSON match Go's field names.
func foldKeys(v any) any {
	switch v := v.(type) {
	case map[string]any:
		folded := map[string]any{}
		for key, value := range v {
			folded[strings.ReplaceAll(key, "_", "")] = foldKeys(value)
		}
		return folded
	case []any:
		for i := range v {
			v[i] = foldKeys(v[i])
		}
	}
	return v
}

func TestSamplesReadAsInDuckDB(t *testing.T) {
	t.Parallel()
	dir, names := samples(t), slices.Sorted(maps.Keys(sampleTypes))
	paths, err := filepath.Glob(filepath.Join(dir, "*.parquet"))
	check(t, err)
	equal(t, len(paths), len(names)+2) // which the next two tests read
	var queries []string
	for _, name := range names {
		columns := "*"
		switch sampleTypes[name].(type) {
		case allTypes:
			columns = "* replace (strftime(timestamp_col, '%Y-%m-%dT%H:%M:%S.%fZ') as timestamp_col)"
		case decimal:
			columns = "value::varchar as value"
		}
		queries = append(queries, fmt.Sprintf("select to_json(t) from (select %s from '%s/%s.parquet') t", columns, dir, name))
	}
	for i, want := range duckDB(t, queries...) {
		t.Run(names[i], func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(dir, names[i]+".parquet"))
			check(t, err)
			rowType := reflect.TypeOf(sampleTypes[names[i]])
			got, err := decodeAll(t, data, rowType)
			check(t, err)
			equal(t, len(got), len(want))
			for j, text := range want {
				var loose any
				d := json.NewDecoder(strings.NewReader(text))
				d.UseNumber()
				check(t, d.Decode(&loose))
				folded, err := json.Marshal(foldKeys(loose))
				check(t, err)
				row := reflect.New(rowType)
				d = json.NewDecoder(strings.NewReader(string(folded)))
				d.DisallowUnknownFields()
				check(t, d.Decode(row.Interface()))
				equal(t, got[j], row.Elem().Interface())
			}
		})
	}
}

func TestSamplesReadAsExpected(t *testing.T) {
	t.Parallel()
	dir := samples(t)
	for name, suffix := range map[string]string{"delta_byte_array": "", "delta_encoding_optional_column": "", "delta_encoding_required_column": ":"} {
		text, err := os.ReadFile(filepath.Join(dir, name+"_expect.csv"))
		check(t, err)
		want, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		check(t, err)
		var fields []reflect.StructField
		for i, column := range want[0] {
			tag := fmt.Sprintf(`parquet:"%s%s,omitzero"`, strings.TrimSpace(column), suffix)
			fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[string](), Tag: reflect.StructTag(tag)})
		}
		data, err := os.ReadFile(filepath.Join(dir, name+".parquet"))
		check(t, err)
		got, err := decodeAll(t, data, reflect.StructOf(fields))
		check(t, err)
		equal(t, len(got), len(want)-1)
		for i, row := range got {
			for j, cell := range want[i+1] {
				equal(t, reflect.ValueOf(row).Field(j).String(), cell)
			}
		}
	}
}

// DuckDB refuses this file, whose writer overflowed on the last value.
func TestSparksTimestampsOfAnyYear(t *testing.T) {
	var years []int
	for _, row := range readAll(t, Source[struct{ A *time.Time }](filepath.Join(samples(t), "int96_from_spark.parquet"))) {
		if row.A != nil {
			years = append(years, row.A.Year())
			equal(t, row.A.Nanosecond()%1000, 0)
			equal(t, row.A.Year() < 9999 || row.A.Equal(row.A.Truncate(time.Hour)), true)
		}
	}
	equal(t, years, []int{2024, 2024, 9999, 2024, 290000})
}
