package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The engines, by their directories.
const (
	millrace = "millrace"
	flink    = "flink"
	streams  = "kafka-streams"
	duckDB   = "duckdb"
)

const (
	duckDBVersion = "2.0.0"
	flinkHeap     = 4 << 30
)

// The parallel collector has the best throughput. Flink's heap is ample and fixed.
// That of Kafka Streams grows as it needs, since its memory is compared too.
var javaOptions = map[string][]string{
	flink:   {"-XX:+UseParallelGC", fmt.Sprint("-Xms", int64(flinkHeap)), fmt.Sprint("-Xmx", int64(flinkHeap)), "-XX:+UseTransparentHugePages"},
	streams: {"-XX:+UseParallelGC", "-Xms64m", "-Xmx512m"},
}

// command builds an engine, the first time, and returns what starts it.
func (s *session) command(ctx context.Context, name string) (command []string, err error) {
	if command, ok := s.commands[name]; ok {
		return command, nil
	}
	log.Printf("building %s", name)
	switch dir := filepath.Join(s.bench, name); name {
	case millrace:
		command, err = buildGo(ctx, dir)
	case duckDB:
		command, err = installDuckDB(ctx, dir)
	default:
		command, err = buildJava(ctx, dir, javaOptions[name])
	}
	if err != nil {
		return nil, fmt.Errorf("building %s: %w", name, err)
	}
	s.commands[name] = command
	return command, nil
}

// tool runs a program in a directory, and returns what it printed.
func tool(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return string(output), nil
}

func buildGo(ctx context.Context, dir string) ([]string, error) {
	if _, err := tool(ctx, dir, "go", "build", "-tags", "bench", "-o", "target/linked", "."); err != nil {
		return nil, err
	}
	// Linux maps more of a file that the linker has just written than of a deployed
	// copy, and counts that as resident.
	_, err := tool(ctx, dir, "cp", "--remove-destination", "target/linked", "target/millrace")
	return []string{filepath.Join(dir, "target", "millrace")}, err
}

func buildJava(ctx context.Context, dir string, options []string) ([]string, error) {
	if _, err := tool(ctx, dir, "mvn", "--batch-mode", "--quiet", "-Dstyle.color=never", "compile"); err != nil {
		return nil, fmt.Errorf("it takes Java 17 and Maven: %w", err)
	}
	libraries, err := os.ReadFile(filepath.Join(dir, "target", "classpath"))
	classpath := filepath.Join(dir, "target", "classes") + ":" + string(libraries)
	return slices.Concat([]string{"java"}, options, []string{"-cp", classpath, "millrace.bench.Peer"}), err
}

func installDuckDB(ctx context.Context, dir string) ([]string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	packages := filepath.Join(cache, "millrace", "duckdb-"+duckDBVersion)
	python := []string{"env", "PYTHONPATH=" + packages, "python3"}
	if _, err := tool(ctx, packages, python[0], append(python[1:], "-c", "import duckdb")...); err != nil {
		_, err := tool(ctx, dir, "python3", "-m", "pip", "install", "--quiet", "--upgrade", "--only-binary", ":all:", "--target", packages, "duckdb=="+duckDBVersion)
		if err != nil {
			return nil, fmt.Errorf("it takes Python 3 and pip: %w", err)
		}
	}
	return append(python, filepath.Join(dir, "peer.py")), nil
}
