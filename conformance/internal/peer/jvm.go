package peer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// A JVM is a peer that is written in Java. Its main class is given a directory
// for temporary files.
type JVM[Q, A any] struct {
	*Process[Q, A]
	scratch string
}

// StartJVM builds the Maven project in a directory, and starts it.
func StartJVM[Q, A any](ctx context.Context, project string) (*JVM[Q, A], error) {
	classPath, err := build(ctx, project)
	if err != nil {
		return nil, fmt.Errorf("building %s, which takes conformance/run, Java 17 and Maven: %w", project, err)
	}
	// Kafka Streams has versioned stores only on RocksDB, and syncing it to a disk is slow.
	scratch, err := os.MkdirTemp("/dev/shm", "millrace-conformance-")
	if err != nil {
		if scratch, err = os.MkdirTemp("", "millrace-conformance-"); err != nil {
			return nil, err
		}
	}
	// On two cores, the optimizing compiler takes more time than it saves.
	process, err := start[Q, A](ctx,
		"java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx1g", "-cp", classPath, "millrace.conformance.Peer", scratch)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return &JVM[Q, A]{process, scratch}, nil
}

func build(ctx context.Context, project string) (classPath string, err error) {
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "-Dstyle.color=never", "compile")
	maven.Dir = project
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	libraries, err := os.ReadFile(filepath.Join(project, "target", "classpath"))
	return filepath.Join(project, "target", "classes") + string(os.PathListSeparator) + string(libraries), err
}

// Close waits for the peer to exit, and removes its temporary files.
func (j *JVM[Q, A]) Close() error { return errors.Join(j.Process.Close(), os.RemoveAll(j.scratch)) }
