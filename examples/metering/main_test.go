package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func rowsIn(t *testing.T, dir string) (rows []string) {
	t.Helper()
	paths, _ := filepath.Glob(dir + "/*.csv")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, strings.Fields(string(text))[1:]...)
	}
	slices.Sort(rows)
	return rows
}

func TestEachCallCountsOnceInItsLocalMonth(t *testing.T) {
	sample, err := os.ReadFile("calls.csv")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	if err := os.WriteFile("calls.csv", sample, 0o600); err != nil {
		t.Fatal(err)
	}
	main()
	main() // adds nothing

	usages := rowsIn(t, "usage")
	if len(usages) != 12 {
		t.Fatalf("the usage is %q, want 11 tenants in February and one in March", usages)
	}
	for i, want := range map[int]struct {
		totals           string
		fastest, slowest float64 // that the 99th percentile may be
	}{
		0:  {"2026-02,acme,75,2,", 80, 120},  // without the retry, which took 900 ms
		1:  {"2026-02,birch,100,2,", 50, 50}, // 03:30 UTC on 1 March is February in New York
		11: {"2026-03,acme,8,1,", 200, 200},
	} {
		rest, found := strings.CutPrefix(usages[i], want.totals)
		p99, _ := strconv.ParseFloat(rest, 64)
		if !found || math.Round(p99) < 0.99*want.fastest || math.Round(p99) > 1.01*want.slowest {
			t.Errorf("the usage is %s, want %+v", usages[i], want)
		}
	}

	want := []string{
		"2026-02,1,birch,100", "2026-02,10,kestrel,7", "2026-02,2,acme,75", "2026-02,3,delta,60", "2026-02,4,ember,30",
		"2026-02,5,fjord,30", "2026-02,6,garnet,20", "2026-02,7,harbor,15", "2026-02,8,indigo,12", "2026-02,9,juniper,9",
		"2026-03,1,acme,8",
	}
	if got := rowsIn(t, "leaders"); !slices.Equal(got, want) {
		t.Errorf("the leaders are %q, want %q", got, want)
	}
	if got := rowsIn(t, "late"); len(got) != 1 || !strings.Contains(got[0], "c16") {
		t.Errorf("the late calls are %q, want c16", got)
	}
}
