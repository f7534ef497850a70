package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachOrderIsBilledOnceAtItsOwnPrice(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"orders.csv", "prices.csv"} {
		sample, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), sample, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	main()
	main() // adds nothing

	paths, err := filepath.Glob("bills/*.csv")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, strings.Fields(string(text))[1:]...)
	}
	slices.Sort(got)
	want := []string{
		"2026-03-02T09:15:00Z,coffee,2,600",
		"2026-03-02T10:40:00Z,bagel,1,250",
		"2026-03-02T11:55:00Z,coffee,3,900", // read after the price rose, but placed before
		"2026-03-02T12:30:00Z,coffee,1,350",
	}
	if !slices.Equal(got, want) {
		t.Errorf("bills are %q, want %q", got, want)
	}
}

func TestTheReadmeShowsThisProgram(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	if _, program, _ := strings.Cut(string(source), "\npackage main"); !strings.Contains(string(readme), "package main"+program+"```") {
		t.Error("the README's first program differs from main.go")
	}
}
