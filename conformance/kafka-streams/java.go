package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-streams/millrace/conformance/internal/peer"
	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// A jvm runs scenarios on Kafka Streams.
type jvm struct {
	*peer.Process[scenario.Scenario, scenario.Trace]
	stateDir string
}

// startJVM starts what Maven has built in the working directory.
func startJVM(ctx context.Context) (*jvm, error) {
	libraries, err := os.ReadFile(filepath.Join("target", "classpath"))
	if err != nil {
		return nil, fmt.Errorf("the Java side is not built; use conformance/run: %w", err)
	}
	// Versioned stores exist only on RocksDB, and syncing it to a disk is slow.
	dir, err := os.MkdirTemp("/dev/shm", "millrace-conformance-")
	if err != nil {
		if dir, err = os.MkdirTemp("", "millrace-conformance-"); err != nil {
			return nil, err
		}
	}
	classPath := filepath.Join("target", "classes") + string(os.PathListSeparator) + string(libraries)
	// On two cores, the optimizing compiler takes more time than it saves.
	process, err := peer.Start[scenario.Scenario, scenario.Trace](ctx,
		"java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx1g", "-cp", classPath, "millrace.conformance.Peer", dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &jvm{process, dir}, nil
}

func (j *jvm) Close() error { return errors.Join(j.Process.Close(), os.RemoveAll(j.stateDir)) }
