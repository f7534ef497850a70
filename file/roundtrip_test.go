package file

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace-streams/millrace"
)

type stamp struct {
	At   time.Time
	Took time.Duration
}

type everything struct {
	Text string `csv:"=the, text"`
	stamp
	OK    bool
	Small int8
	Big   uint64
	Real  float64
	Half  float32
	Addr  netip.Addr
	Maybe millrace.Optional[int]
	Note  millrace.Optional[string]
}

func randomText(r *rand.Rand) string {
	pieces := []string{"a", "é", "5", ",", ";", "\t", `"`, "'", "=", "-", "@", " ", "\n", "\r", "\r\n", "NA", "\x1a", `\`}
	var text string
	for range r.IntN(5) {
		text += pieces[r.IntN(len(pieces))]
	}
	return text
}

func randomRows(n int) []everything {
	r := rand.New(rand.NewPCG(1, 2))
	rows := make([]everything, n)
	for i := range rows {
		rows[i] = everything{
			Text:  randomText(r),
			stamp: stamp{time.Unix(r.Int64N(1<<33)-1<<32, r.Int64N(1e9)).UTC(), time.Duration(r.Uint64())},
			OK:    r.IntN(2) == 0,
			Small: int8(r.Int()),
			Big:   r.Uint64(),
			Real:  r.NormFloat64() * math.Pow(10, float64(r.IntN(60)-30)),
			Half:  float32(r.IntN(100)) / 8,
			Addr:  netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}),
		}
		if r.IntN(2) == 0 {
			rows[i].Maybe, rows[i].Note = millrace.Some(r.IntN(3)-1), millrace.Some(randomText(r)+"x")
		}
	}
	return rows
}

func TestSourcesReadWhatSinksWrite(t *testing.T) {
	rows := randomRows(2000)
	for _, o := range []Options{{}, {RawText: true}, {Decimal: ','}, {Delimiter: ';', Decimal: ','}, {Delimiter: ';'}, {Delimiter: '\t'}} {
		dir := t.TempDir()
		writeAll(t, CSVSink[everything](dir, o), rows...)
		writeAll(t, JSONLinesSink[everything](dir), rows...)
		o.Delimiter = 0
		fromCSV := values(t, readAll(t, CSV[everything](filepath.Join(dir, "*.csv"), o)))
		fromJSON := values(t, readAll(t, JSONLines[everything](filepath.Join(dir, "*.jsonl"))))
		equal(t, []int{len(fromCSV), len(fromJSON)}, []int{len(rows), len(rows)})
		for i, row := range rows {
			equal(t, fromCSV[i], row)
			equal(t, fromJSON[i], row)
		}
	}
}

func TestRowsThatLookBlankOrLikeTheHeaderSurvive(t *testing.T) {
	type one struct{ A string }
	type two struct{ A, B string }
	ones, twos := []one{{""}, {" "}, {"A"}, {"\t"}}, []two{{"", ""}, {"A", "B"}, {" ", ""}}
	dir := t.TempDir()
	writeAll(t, CSVSink[one](dir+"/1"), ones...)
	writeAll(t, CSVSink[two](dir+"/2"), twos...)
	equal(t, values(t, readAll(t, CSV[one](dir+"/1/*"))), ones)
	equal(t, values(t, readAll(t, CSV[two](dir+"/2/*"))), twos)
}
