package architecture_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// goOutput runs the go command in the module's root.
func goOutput(t *testing.T, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// compiled returns the functions that Go compiles again at each edit of a program.
// Besides its own, they are the generic ones that its types can reach.
func compiled(t *testing.T, program string) (functions []string) {
	archive := goOutput(t, "list", "-tags", "nocloud", "-export", "-f", "{{.Export}}", program)
	text := regexp.MustCompile(`(?m)^ *[0-9a-f]+ T (.+)$`)
	for _, match := range text.FindAllStringSubmatch(goOutput(t, "tool", "nm", archive), -1) {
		functions = append(functions, match[1])
	}
	if len(functions) == 0 {
		t.Fatalf("nm lists no functions for %s", program)
	}
	return functions
}

func TestALargeProgramCompilesFewFunctions(t *testing.T) {
	if n := len(compiled(t, "./examples/flights")); n >= 4000 {
		t.Errorf("examples/flights compiles %d functions, want under 4,000; move code out of generic functions and methods", n)
	}
}

func TestAProgramCompilesNothingOfPebble(t *testing.T) {
	for _, name := range compiled(t, "./examples/first") {
		if strings.Contains(name, "github.com/cockroachdb/") {
			t.Fatalf("examples/first compiles %s; put an interface between the public types and the one that holds it", name)
		}
	}
}
