package setting

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	yamlparser "github.com/goccy/go-yaml/parser"
	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

func readFile(path string) ([]entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB; check that it is the settings file", path)
	}
	// The parsers would put U+FFFD in a path or a password, and say nothing.
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil || !utf8.Valid(data) {
		return nil, fmt.Errorf("%s is not in UTF-8; save it so", path)
	}
	parse := parseProperties
	if ext := strings.ToLower(filepath.Ext(path)); ext == ".yaml" || ext == ".yml" {
		parse = parseYAML
	}
	entries, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return entries, nil
}

// Both parsers quote the text around a mistake, so only its line is passed on.

var propertiesLine = regexp.MustCompile(`^properties: Line (\d+)`)

func parseProperties(data []byte) (entries []entry, _ error) {
	p, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(data)
	if err != nil {
		place := "it"
		if m := propertiesLine.FindStringSubmatch(err.Error()); m != nil {
			place = "line " + m[1]
		}
		return nil, fmt.Errorf("%s is not in Java's properties format; write key=value, and double each backslash", place)
	}
	for _, name := range p.Keys() {
		value, _ := p.Get(name)
		entries = append(entries, entry{name, strings.TrimSpace(value)})
	}
	return entries, nil
}

func parseYAML(data []byte) (entries []entry, _ error) {
	file, err := yamlparser.ParseBytes(data, 0)
	if err != nil {
		place := "it"
		if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
			place = fmt.Sprintf("line %d", e.GetToken().Position.Line)
		}
		return nil, fmt.Errorf("%s is not valid YAML, or repeats a key; check the indentation, and quote values that have punctuation", place)
	}
	for _, doc := range file.Docs {
		if doc.Body == nil {
			continue
		}
		if entries, err = flatten(entries, "", doc.Body); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// flatten joins nested keys with dots. It reads the syntax tree, because decoding
// would turn a password such as 0123 into another number.
func flatten(entries []entry, name string, node ast.Node) (_ []entry, err error) {
	if m, ok := node.(*ast.MappingNode); ok {
		for _, pair := range m.Values {
			if entries, err = flatten(entries, strings.TrimPrefix(name+"."+pair.Key.GetToken().Value, "."), pair.Value); err != nil {
				return nil, err
			}
		}
		return entries, nil
	}
	items := []ast.Node{node}
	if sequence, ok := node.(*ast.SequenceNode); ok {
		items = sequence.Values
	}
	var values []string
	for _, item := range items {
		value, ok := scalar(item)
		if !ok || name == "" {
			return nil, fmt.Errorf("line %d is not a key with a value or a list of values; anchors and tags are not read, so quote a value that starts with punctuation", item.GetToken().Position.Line)
		}
		values = append(values, value)
	}
	return append(entries, entry{name, strings.Join(values, ",")}), nil
}

func scalar(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.NullNode:
		return "", true
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return n.GetToken().Value, true
	}
	return "", false
}
