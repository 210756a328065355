//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

// TestMain puts this binary on the PATH as selfhost, and as a Go program that has a queue of its own.
func TestMain(m *testing.M) {
	// Most tests here wait on other processes, so more can run together than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"selfhost": main, "goprogram": goProgram})
}

// quickExit spares each process the second that the race detector otherwise waits at its end.
const quickExit = "GORACE=atexit_sleep_ms=0"

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, quickExit, "TZ=UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "sql": runSQL, "repeat": repeat},
	})
}

// exits STATUS ARGS... runs selfhost, and requires that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec("selfhost", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, not %s", status, args[0])
	}
}

// sql FILE STATEMENT changes a database behind Laneway's back.
func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sql.Open("sqlite", ts.MkAbs(args[0]))
	ts.Check(err)
	defer db.Close()
	_, err = db.Exec(args[1])
	ts.Check(err)
}

// repeat FILE BEFORE TEXT COUNT AFTER writes a file. In the texts, \n is a line end.
func repeat(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[3])
	ts.Check(err)
	text := strings.ReplaceAll(args[1]+strings.Repeat(args[2], count)+args[4], `\n`, "\n")
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// goProgram works off the queue in app.db.
func goProgram() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	type welcome struct{ UserID int64 }
	send := worker.Define[welcome]("send_welcome", worker.Attributes{Category: "onboarding", Idempotent: true, PauseControl: "outage"})
	ctx, stop := context.WithCancel(context.Background())
	db, err := store.Open(ctx, "app.db")
	check(err)
	s, err := scheduler.New(db, scheduler.Config{
		Routes: []scheduler.Route{{Selector: "feature_category=onboarding", Lane: "mail"}},
		Flags:  map[string]scheduler.Percent{"outage": scheduler.Off},
		Cron:   []worker.Cron{send.Cron("new_year", "@yearly", welcome{})},
	}, send.Handle(func(_ context.Context, job *worker.Job[welcome]) error {
		job.SetOutput("welcome, " + strconv.FormatInt(job.Args.UserID, 10))
		return nil
	}))
	check(err)
	go func() {
		defer stop()
		_, err := s.Drain(ctx)
		check(err)
	}()
	check(s.Run(ctx))
	check(db.Close())
}
