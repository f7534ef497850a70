package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The files that say what has been promised, from the root of the repository.
const (
	documentedFile = "testdata/api-documented.txt"
	changelogFile  = "CHANGELOG.md"
)

var identifier = regexp.MustCompile(`\b[A-Z]\w*`)

// recordDocumented lists the capitalised words of the manual's code and of the
// examples, which include every name of the API that those show.
func recordDocumented() error {
	files := []string{"README.md"}
	for _, pattern := range []string{"docs/*.md", "examples/*/*.go", "*example_test.go", "*/example_test.go", "codec/*/example_test.go"} {
		matches, _ := filepath.Glob(pattern) // The patterns are valid.
		files = append(files, matches...)
	}
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	var names []string
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		text := string(data)
		if strings.HasSuffix(file, ".md") {
			text = strings.Join(code.FindAllString(text, -1), "\n")
		}
		names = append(names, identifier.FindAllString(text, -1)...)
	}
	slices.Sort(names)
	return os.WriteFile(documentedFile, []byte(strings.Join(slices.Compact(names), "\n")+"\n"), 0o666)
}

// promised returns the test for a break that is not allowed: the release's docs show
// the name, and no entry of the changelog lists it as broken, with an upgrade step.
func promised() (func(message string) bool, error) {
	documented, err := os.ReadFile(documentedFile)
	if err != nil {
		return nil, err
	}
	changelog, err := os.ReadFile(changelogFile)
	if err != nil {
		return nil, err
	}
	kept := strings.Fields(string(documented))
	for entry := range strings.Lines(string(changelog)) {
		if _, broken, ok := strings.Cut(entry, "**Breaks:**"); ok && strings.Contains(entry, "**Upgrade:**") {
			broken, _, _ = strings.Cut(broken, "**")
			names := identifier.FindAllString(broken, -1)
			kept = slices.DeleteFunc(kept, func(name string) bool { return slices.Contains(names, name) })
		}
	}
	return func(message string) bool {
		subject, _, _ := strings.Cut(message, ": ")
		names := identifier.FindAllString(subject, -1)
		return len(names) == 0 || slices.Contains(kept, names[len(names)-1])
	}, nil
}
