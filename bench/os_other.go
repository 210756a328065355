//go:build !linux

package main

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
)

var errNeedsLinux = errors.New("the benchmark runs only on Linux, whose /proc it measures processes with")

func command(ctx context.Context, _ syscall.Signal, program string, arguments ...string) *exec.Cmd {
	return exec.CommandContext(ctx, program, arguments...)
}

func dropRoot(*exec.Cmd, string, ...string) error { return errNeedsLinux }

func measureUsage(*child, *server) (usage, error) { return usage{}, errNeedsLinux }

func describeMachine(context.Context, string) (string, error) { return "", errNeedsLinux }
