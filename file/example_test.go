package file_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/file"
	"github.com/millrace-streams/millrace/local"
)

// A spreadsheet's export is read as it is. A job would bind it with [local.From].
func ExampleCSV() {
	type product struct {
		Name      string
		UnitPrice millrace.Optional[float64]
	}
	dir, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "products.csv")
	_ = os.WriteFile(path, []byte("Unit price;Name\r\n8,50;pizza\r\n;salad\r\n"), 0o600)

	for p, err := range local.Values(context.Background(), file.CSV[product](path, file.Options{Decimal: ','})) {
		fmt.Println(p.Name, p.UnitPrice, err)
	}
	// Output:
	// pizza 8.5 <nil>
	// salad none <nil>
}

// Names and times may be spelled as they are in CSV, and a missing field is no zero.
func ExampleJSONLines() {
	type visit struct {
		PageURL string
		At      time.Time
	}
	dir, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "visits.jsonl")
	_ = os.WriteFile(path, []byte(`{"page_url": "/tea", "at": 1740830400000}`+"\n"+`{"page_url": "/cake"}`), 0o600)

	for v, err := range local.Values(context.Background(), file.JSONLines[visit](path)) {
		if err != nil {
			fmt.Println("a bad row")
			break
		}
		fmt.Println(v.PageURL, v.At.Format(time.RFC3339))
	}
	// Output:
	// /tea 2025-03-01T12:00:00Z
	// a bad row
}

// One job writes the same rows as CSV and as JSON Lines.
func ExampleCSVSink() {
	type note struct {
		Text string `csv:"text" json:"text"`
	}
	in := millrace.Topic[struct{}, note]{Name: "in"}
	sheet, lines := millrace.Topic[struct{}, note]{Name: "sheet"}, millrace.Topic[struct{}, note]{Name: "lines"}
	t := millrace.NewTopology()
	notes := millrace.Read(t, in)
	notes.Write(sheet)
	notes.Write(lines)

	dir, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(dir) }()
	app, err := local.New(t, local.Config{StateDir: filepath.Join(dir, "state"), CheckpointEvery: time.Hour},
		local.From(in, local.SliceSource([]note{{"tea, green"}, {"=A1"}})),
		local.To(sheet, file.CSVSink[note](filepath.Join(dir, "out"))),
		local.To(lines, file.JSONLinesSink[note](filepath.Join(dir, "out"))))
	if err == nil {
		err = app.Run(context.Background())
	}
	if err != nil {
		fmt.Println(err)
	}

	paths, _ := filepath.Glob(filepath.Join(dir, "out", "*"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		fmt.Print(string(text))
	}
	// Output:
	// text
	// "tea, green"
	// '=A1
	// {"text":"tea, green"}
	// {"text":"=A1"}
}
