package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// procNumber returns the nth field, from 0, that follows a marker in a file of /proc.
func procNumber(file, marker string, n int) (float64, error) {
	text, err := os.ReadFile("/proc/" + file)
	if err != nil {
		return 0, fmt.Errorf("measuring takes Linux: %w", err)
	}
	_, after, _ := strings.Cut(string(text), marker)
	fields := strings.Fields(after)
	if len(fields) <= n {
		return 0, fmt.Errorf("/proc/%s has no %q, as when a process has stopped", file, marker)
	}
	return strconv.ParseFloat(fields[n], 64)
}

// peakBytes does not use getrusage, whose figure includes the harness's own at the fork.
func peakBytes(pid int) (float64, error) {
	kib, err := procNumber(fmt.Sprint(pid, "/status"), "VmHWM:", 0)
	return kib * 1024, err
}

func availableBytes() (float64, error) {
	kib, err := procNumber("meminfo", "MemAvailable:", 0)
	return kib * 1024, err
}

func cpuSeconds(pid int) (seconds float64, _ error) {
	const user, system, ticksPerSecond = 11, 12, 100
	for _, field := range []int{user, system} {
		ticks, err := procNumber(fmt.Sprint(pid, "/stat"), ")", field)
		if err != nil {
			return 0, err
		}
		seconds += ticks / ticksPerSecond
	}
	return seconds, nil
}

// cpuMeter returns a function that gives the CPU seconds of a process from now on.
func cpuMeter(pid int) (func() (float64, error), error) {
	before, err := cpuSeconds(pid)
	return func() (float64, error) {
		after, err := cpuSeconds(pid)
		return after - before, err
	}, err
}
