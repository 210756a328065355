package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// command returns a command in a process group of its own, which gets the signal when ctx ends.
// The command gets it too if this process is killed.
func command(ctx context.Context, signal syscall.Signal, program string, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: signal}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, signal) }
	return cmd
}

// dropRoot runs cmd in dir. PostgreSQL refuses root, so root hands cmd, dir and the files to another user.
func dropRoot(cmd *exec.Cmd, dir string, files ...string) error {
	if cmd.Dir = dir; os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		if account, err = user.Lookup("nobody"); err != nil {
			return err
		}
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	for _, path := range append(files, dir) {
		if err := os.Chown(path, uid, gid); err != nil {
			return err
		}
	}
	return nil
}

// measureUsage counts the resident memory of the queue's process, and the proportional
// share of a server's processes, so that what those share counts once.
func measureUsage(consumer *child, s *server) (usage, error) {
	u := usage{at: time.Now(), cpu: map[int]time.Duration{}}
	pid := consumer.cmd.Process.Pid
	memory, err := u.add(pid)
	if u.bytes = memory.Rss; err != nil || s == nil {
		return u, err
	}
	processes, err := procfs.AllProcs()
	for _, p := range processes {
		// Any of these may end meanwhile.
		if stat, err := p.Stat(); err == nil && (p.PID == s.cmd.Process.Pid || stat.PPID == s.cmd.Process.Pid) {
			if memory, err := u.add(p.PID); err == nil {
				u.bytes += memory.Pss
			}
		}
	}
	return u, err
}

// add records a process's CPU time from its clock, since the ticks in /proc are too coarse for an idle one.
func (u *usage) add(pid int) (memory procfs.ProcSMapsRollup, err error) {
	var spent unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &spent); err != nil { // the id that clock_getcpuclockid(3) gives
		return memory, err
	}
	u.cpu[pid] = time.Duration(spent.Nano())
	process, err := procfs.NewProc(pid)
	if err != nil {
		return memory, err
	}
	return process.ProcSMapsRollup()
}

// describeMachine refuses a folder that is held in memory, where a sync costs nothing.
func describeMachine(ctx context.Context, dir string) (string, error) {
	filesystem, err := output(exec.CommandContext(ctx, "findmnt", "--noheadings", "--first-only", "--direction=backward", "--output=FSTYPE", "--target", dir))
	if err != nil {
		return "", err
	}
	if filesystem == "tmpfs" || filesystem == "ramfs" {
		return "", fmt.Errorf("%s is held in memory (%s), where a sync costs nothing; give -dir a folder on a disk", dir, filesystem)
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, cpuErr := proc.CPUInfo()
	var system unix.Sysinfo_t
	if err := errors.Join(cpuErr, unix.Sysinfo(&system)); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores (%s, %s), %.0f GiB, Linux, %s", runtime.GOMAXPROCS(0), cpus[0].ModelName, runtime.GOARCH,
		float64(system.Totalram)*float64(system.Unit)/(1<<30), filesystem), nil
}
