package file_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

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
