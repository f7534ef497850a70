package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A cacheCap is a memory cgroup beneath the harness's own. Its limit follows the
// anonymous memory of its process, so a JVM's heap takes nothing from the room
// for page cache, and a small heap adds nothing to it.
type cacheCap struct {
	dir     string
	stop    chan struct{}
	stopped chan error
}

func newCgroup() (dir string, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, path, ok := strings.Cut(string(own), ":memory:")
	if !ok {
		return "", errors.New("capping the page cache takes the memory controller of cgroup v1")
	}
	path, _, _ = strings.Cut(path, "\n")
	if dir, err = os.MkdirTemp(filepath.Join("/sys/fs/cgroup/memory", path), "millrace-bench-"); err != nil {
		return "", fmt.Errorf("capping the page cache takes the right to make a memory cgroup: %w", errors.Unwrap(err))
	}
	return dir, nil
}

func canCapPageCache() error {
	dir, err := newCgroup()
	if err != nil {
		return err
	}
	return os.Remove(dir)
}

// capPageCache leaves the engine so many bytes for the files that it touches from
// now on. Zero is no cap.
func (e *engine) capPageCache(room int64) error {
	if room == 0 {
		return nil
	}
	dir, err := newCgroup()
	if err != nil {
		return err
	}
	c := &cacheCap{dir, make(chan struct{}), make(chan error, 1)}
	e.cap = c
	// A heap that outruns the limit waits for it to follow, and is not killed.
	err = errors.Join(c.set("memory.oom_control", 1), c.set("memory.limit_in_bytes", room), c.set("cgroup.procs", int64(e.cmd.Process.Pid)))
	go func() {
		peak, err := c.follow(room)
		if err != nil {
			e.kill() // It would wait for memory for ever.
		}
		log.Printf("%s had at most %d MiB of page cache", e.name, peak/mib)
		c.stopped <- err
	}()
	return err
}

func (c *cacheCap) set(file string, value int64) error {
	return os.WriteFile(filepath.Join(c.dir, file), strconv.AppendInt(nil, value, 10), 0)
}

// follow keeps the limit at the anonymous memory plus room, and returns the most
// page cache that it saw.
func (c *cacheCap) follow(room int64) (peak int64, _ error) {
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for limit := room; ; {
		select {
		case <-c.stop:
			return peak, nil
		case <-tick.C:
		}
		stat, err := os.ReadFile(filepath.Join(c.dir, "memory.stat"))
		if err != nil {
			return peak, err
		}
		var cache, anonymous int64
		if _, err := fmt.Sscanf(string(stat), "cache %d\nrss %d", &cache, &anonymous); err != nil {
			return peak, fmt.Errorf("reading the cgroup's memory.stat: %w", err)
		}
		peak = max(peak, cache)
		if wanted := anonymous/mib*mib + room; wanted != limit {
			// Lowering it fails while pages are being written, and is tried again.
			if err := c.set("memory.limit_in_bytes", wanted); err == nil {
				limit = wanted
			} else if !errors.Is(err, syscall.EBUSY) {
				return peak, err
			}
		}
	}
}

// remove is called once the process has ended.
func (c *cacheCap) remove() error {
	if c == nil {
		return nil
	}
	close(c.stop)
	return errors.Join(<-c.stopped, os.Remove(c.dir))
}
