package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/millrace-streams/millrace"
	"github.com/millrace-streams/millrace/kafka"
)

const sessionTimeout = 2 * time.Second

// A post is what stays the same when an instance starts again.
type post struct {
	Brokers          []string
	Application, Dir string
	Number           int
}

func (p post) stateDir() string { return filepath.Join(p.Dir, fmt.Sprint("state-", p.Number)) }

func (p post) backend() millrace.Backend {
	return [...]millrace.Backend{millrace.Memory, millrace.LSM}[p.Number%2]
}

func (p post) String() string { return fmt.Sprintf("instance %d (%v)", p.Number, p.backend()) }

func (p post) config() kafka.Config {
	return kafka.Config{
		Brokers: p.Brokers, Application: p.Application, StateDir: p.stateDir(), Backend: p.backend(),
		Standbys: 1, Checkpoints: filepath.Join(p.Dir, "checkpoints"), CheckpointEvery: 2 * time.Second,
		CommitEvery: 200 * time.Millisecond, SessionTimeout: sessionTimeout, ConnectTimeout: time.Minute,
	}
}

// runInstance is the whole of an instance's process.
func runInstance(ctx context.Context, encoded string) error {
	var p post
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		// The pipe closes when the parent wants a stop, or has died.
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	cfg := p.config()
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	app, err := kafka.New(newTopology(p.Application), cfg)
	if err != nil {
		return err
	}
	cfg.Logger.Info("starting", "pid", os.Getpid())
	return app.Run(ctx)
}

// An instance is a process, as its parent sees it.
type instance struct {
	post
	process          *os.Process
	stdin            io.Closer
	killed, stopping atomic.Bool
	exited           chan struct{}
}

// start calls fail if the process ends in any way that was not asked for.
func (p post) start(fail func(error)) (*instance, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(p.Dir, fmt.Sprintf("instance-%d.log", p.Number)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has its own.
	encoded, _ := json.Marshal(p)
	cmd := exec.Command(self, "instance", string(encoded))
	cmd.Stdout, cmd.Stderr = log, log
	i := &instance{post: p, exited: make(chan struct{})}
	if i.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	i.process = cmd.Process
	go func() {
		defer close(i.exited)
		err := cmd.Wait()
		if asked := i.killed.Load() && !cmd.ProcessState.Exited() || i.stopping.Load() && err == nil; !asked {
			fail(fmt.Errorf("%v ended with %v", p, cmd.ProcessState))
		}
	}()
	return i, nil
}

// signal can fail only if the process has ended, which start reports.
func (i *instance) signal(s syscall.Signal) { _ = i.process.Signal(s) }

func (i *instance) kill() {
	i.killed.Store(true)
	i.signal(syscall.SIGKILL)
	<-i.exited
}

// stop is the orderly kind, with a last commit.
func (i *instance) stop(ctx context.Context) {
	i.stopping.Store(true)
	_ = i.stdin.Close()
	select {
	case <-i.exited:
	case <-ctx.Done():
		i.dump()
	}
}

// dump ends the process, with the stacks of its goroutines in its log.
func (i *instance) dump() {
	i.signal(syscall.SIGQUIT)
	i.signal(syscall.SIGCONT)
	select {
	case <-i.exited:
	case <-time.After(3 * time.Second):
		i.kill()
	}
}
