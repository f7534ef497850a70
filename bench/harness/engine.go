package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-streams/millrace/bench/internal/trial"
)

// The engines, by their directories.
const (
	millrace = "millrace"
	flink    = "flink"
	streams  = "kafka-streams"
)

// The parallel collector has the best throughput. Flink's heap is ample and fixed.
// That of Kafka Streams grows as it needs, since its memory is compared too.
var javaOptions = map[string][]string{
	flink:   {"-XX:+UseParallelGC", "-Xms4g", "-Xmx4g", "-XX:+UseTransparentHugePages"},
	streams: {"-XX:+UseParallelGC", "-Xms64m", "-Xmx512m"},
}

// patience is how long an engine may take over one answer.
const patience = 20 * time.Minute

// command builds an engine, the first time, and returns what starts it.
func (s *session) command(ctx context.Context, name string) ([]string, error) {
	if command, ok := s.commands[name]; ok {
		return command, nil
	}
	log.Printf("building %s", name)
	target := filepath.Join(s.bench, name, "target")
	build := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "-Dstyle.color=never", "compile")
	if name == millrace {
		build = exec.CommandContext(ctx, "go", "build", "-tags", "bench", "-o", "target/linked", ".")
	}
	build.Dir = filepath.Join(s.bench, name)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s, which takes Go, Java 17 and Maven: %w\n%s", name, err, output)
	}
	command := []string{filepath.Join(target, millrace)}
	if name == millrace {
		// Linux maps more of a file that the linker has just written than of a deployed
		// copy, and counts that as resident.
		if output, err := exec.CommandContext(ctx, "cp", "--remove-destination", filepath.Join(target, "linked"), command[0]).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("copying %s: %w\n%s", name, err, output)
		}
	} else {
		libraries, err := os.ReadFile(filepath.Join(target, "classpath"))
		if err != nil {
			return nil, err
		}
		command = append(append([]string{"java"}, javaOptions[name]...),
			"-cp", filepath.Join(target, "classes")+":"+string(libraries), "millrace.bench.Peer")
	}
	s.commands[name] = command
	return command, nil
}

// An engine is a running process that takes jobs. Millrace takes only one.
type engine struct {
	*session
	name    string
	cmd     *exec.Cmd
	started time.Time
	in      io.WriteCloser
	out     *bufio.Reader
	dir     string // of the job in hand
}

func (s *session) start(ctx context.Context, name string, w workload, env ...string) (*engine, error) {
	command, err := s.command(ctx, name)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	if name == millrace && s.profile != "" {
		cmd.Args = append(cmd.Args, "-profile", filepath.Join(s.profile, w.name+".prof"))
	}
	// An engine's checkpoints must not wait for what others have left unwritten.
	if err := exec.CommandContext(ctx, "sync").Run(); err != nil {
		return nil, fmt.Errorf("sync, which takes Linux: %w", err)
	}
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), env...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	e := &engine{session: s, name: name, cmd: cmd, started: time.Now(), in: in, out: bufio.NewReader(out)}
	return e, cmd.Start()
}

// send gives the engine a job, with a new directory.
func (e *engine) send(job trial.Job) (err error) {
	if e.dir, err = os.MkdirTemp(e.scratch, e.name); err != nil {
		return err
	}
	// The peak of a JVM's earlier jobs must not count for this one.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", e.cmd.Process.Pid), []byte("5"), 0); err != nil {
		return fmt.Errorf("measuring %s, which takes Linux: %w", e.name, err)
	}
	job.Dir, job.Tasks = e.dir, cmp.Or(job.Tasks, runtime.NumCPU())
	return json.NewEncoder(e.in).Encode(job)
}

func (e *engine) receive() (result trial.Result, err error) {
	defer time.AfterFunc(patience, e.kill).Stop()
	line, err := e.out.ReadBytes('\n')
	if err != nil {
		return result, fmt.Errorf("%s has stopped, or gave no answer within %v: %w", e.name, patience, err)
	}
	if err := json.Unmarshal(line, &result); err != nil {
		return result, fmt.Errorf("%s answered %q: %w", e.name, line, err)
	}
	return result, nil
}

// A sample is one run of one engine.
type sample struct {
	trial.Result
	peakBytes float64
}

// run runs a job that ends by itself.
func (e *engine) run(job trial.Job) (sample, error) {
	if err := e.send(job); err != nil {
		return sample{}, err
	}
	result, err := e.receive()
	if err != nil {
		return sample{}, err
	}
	return e.finish(result)
}

func (e *engine) finish(result trial.Result) (sample, error) {
	peak, err := e.peakBytes()
	return sample{result, peak}, errors.Join(err, os.RemoveAll(e.dir))
}

// peakBytes does not use getrusage, whose figure includes the harness's own at the fork.
func (e *engine) peakBytes() (float64, error) {
	fields, err := e.proc("status", "VmHWM:", 1)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(fields[0], 64)
	return kib * 1024, err
}

func (e *engine) cpuSeconds() (float64, error) {
	const user, system, ticksPerSecond = 11, 12, 100
	fields, err := e.proc("stat", ")", system+1)
	if err != nil {
		return 0, err
	}
	u, userErr := strconv.ParseFloat(fields[user], 64)
	s, systemErr := strconv.ParseFloat(fields[system], 64)
	return (u + s) / ticksPerSecond, errors.Join(userErr, systemErr)
}

// proc returns at least n fields that follow a marker in one of the process's files.
func (e *engine) proc(file, marker string, n int) ([]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", e.cmd.Process.Pid, file))
	if err != nil {
		return nil, fmt.Errorf("measuring %s, which takes Linux: %w", e.name, err)
	}
	_, after, _ := strings.Cut(string(text), marker)
	if fields := strings.Fields(after); len(fields) >= n {
		return fields, nil
	}
	return nil, fmt.Errorf("%s has stopped", e.name)
}

func (e *engine) kill() { _ = e.cmd.Process.Kill() }

// close ends the engine's input, at which it exits. Its work has been checked by then.
func (e *engine) close() {
	defer time.AfterFunc(10*time.Second, e.kill).Stop()
	_ = e.in.Close()
	_ = e.cmd.Wait()
}

// once runs a job in a process of its own, and returns when that was started too.
func (s *session) once(ctx context.Context, name string, w workload, job trial.Job, env ...string) (sample, time.Time, error) {
	e, err := s.start(ctx, name, w, env...)
	if err != nil {
		return sample{}, time.Time{}, err
	}
	defer e.close()
	got, err := e.run(job)
	return got, e.started, err
}
