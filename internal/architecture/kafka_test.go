package architecture_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// kafkaPackages returns the Kafka runtime's packages in their order, and those that are marked as having no I/O.
func kafkaPackages(t *testing.T) (ordered, pure []string) {
	text := section(t, "### Inside the Kafka runtime", "\n#")
	quoted := regexp.MustCompile("`(\\w+)`( \\\\\\*)?")
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]+`).FindAllString(text, -1) {
		for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
			if ordered = append(ordered, "kafka/internal/"+match[1]); match[2] != "" {
				pure = append(pure, "kafka/internal/"+match[1])
			}
		}
	}
	if len(pure) == 0 {
		t.Fatal("ARCHITECTURE.md marks none of Kafka's packages")
	}
	return ordered, pure
}

func TestKafkaImportsFollowTheirOrder(t *testing.T) {
	ordered, _ := kafkaPackages(t)
	for name, imported := range imports(t) {
		i := slices.Index(ordered, name)
		if i < 0 && strings.HasPrefix(name, "kafka/") {
			t.Errorf("package %s is not in ARCHITECTURE.md", name)
		}
		for _, other := range imported {
			if slices.Contains(ordered[:i+1], other) {
				t.Errorf("%s imports %s, which comes before it in ARCHITECTURE.md", name, other)
			}
		}
	}
}

func TestKafkaStateMachinesHaveNoIOOrClock(t *testing.T) {
	banned := regexp.MustCompile(`^(time\.(Now|Since|Until|After.*|Sleep|Tick|NewT.*)|rand\.(Perm|Shuffle|Read|Text|N|U?[Ii]nt.*|Float.*)|` +
		`(os|net|kadm|app|txn)\..*|kgo\.(New)?Client|admin\.(Cluster|Config|Sleep))$`)
	_, pure := kafkaPackages(t)
	for _, name := range pure {
		paths, _ := filepath.Glob(filepath.Join(root, name, "*.go"))
		if len(paths) == 0 {
			t.Errorf("ARCHITECTURE.md lists %s, which is no package", name)
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if use, ok := node.(*ast.SelectorExpr); ok {
					if from, ok := use.X.(*ast.Ident); ok && banned.MatchString(from.Name+"."+use.Sel.Name) {
						t.Errorf("%s uses %s.%s", path, from.Name, use.Sel.Name)
					}
				}
			}
		}
	}
}
