package schedulertest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/schedulertest"
	"github.com/laneway/laneway/worker"
)

func Example() {
	t := new(exampleTest) // in a test, its *testing.T
	defer t.end()

	type Welcome struct{ Name string }
	sendWelcome := worker.Define[Welcome]("send_welcome", worker.Attributes{Category: "onboarding"})
	q := schedulertest.New(t, scheduler.Config{}, sendWelcome.Handle(func(_ context.Context, job *worker.Job[Welcome]) error {
		fmt.Println("welcome,", job.Args.Name)
		return nil
	}))

	if _, err := sendWelcome.Enqueue(t.Context(), q.DB, Welcome{"Ada"}); err != nil { // the code under test
		t.Fatalf("%v", err)
	}
	fmt.Println("the job is", schedulertest.RequireEnqueued(q, sendWelcome, Welcome{"Ada"}).State)
	q.Drain()
	schedulertest.RequireNotEnqueued(q, sendWelcome)
	// Output:
	// the job is ready
	// welcome, Ada
}

func ExampleQueue_Advance() {
	t := new(exampleTest) // in a test, its *testing.T
	defer t.end()

	report := worker.Define[string]("report", worker.Attributes{Category: "reports"})
	q := schedulertest.New(t, scheduler.Config{Cron: []worker.Cron{report.Cron("nightly", "30 2 * * *", "nightly")}},
		report.Handle(func(_ context.Context, job *worker.Job[string]) error {
			fmt.Println(job.DB.Now().Format("Jan 2 15:04"), job.Args)
			return nil
		}))
	schedulertest.Enqueue(q, report, "on request", worker.After(12*time.Hour))
	q.Advance(48 * time.Hour)
	// Output:
	// Jan 1 02:30 nightly
	// Jan 1 12:00 on request
	// Jan 2 02:30 nightly
}

func ExampleQueue_ExpectFailure() {
	t := new(exampleTest) // in a test, its *testing.T
	defer t.end()

	charge := worker.Define[int]("charge", worker.Attributes{Category: "billing"})
	q := schedulertest.New(t, scheduler.Config{}, charge.Handle(func(context.Context, *worker.Job[int]) error {
		return errors.New("card declined")
	}))
	q.ExpectFailure(charge, "declined")
	id := schedulertest.Enqueue(q, charge, 42)
	q.Advance(21 * 24 * time.Hour)
	fmt.Println(q.Job(id).State, "after", q.Job(id).Attempts, "attempts")
	// Output: dead after 26 attempts
}

func ExampleRequireIdempotent() {
	t := new(exampleTest) // in a test, its *testing.T
	defer t.end()

	var subscribers []string
	subscribe := worker.Define[string]("subscribe", worker.Attributes{Category: "news", Idempotent: true})
	q := schedulertest.New(t, scheduler.Config{}, subscribe.Handle(func(_ context.Context, job *worker.Job[string]) error {
		known := slices.Contains(subscribers, job.Args)
		if fmt.Println("known:", known); !known {
			subscribers = append(subscribers, job.Args)
		}
		return nil
	}))
	schedulertest.RequireIdempotent(q, subscribe, "ada", func() []string { return subscribers })
	// Output:
	// known: false
	// known: true
}

// An exampleTest stands in for the *testing.T that an example lacks.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (*exampleTest) Helper()                           {}
func (*exampleTest) Failed() bool                      { return false }
func (*exampleTest) Skipped() bool                     { return false }
func (*exampleTest) Context() context.Context          { return context.Background() }
func (*exampleTest) Output() io.Writer                 { return io.Discard }
func (*exampleTest) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleTest) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleTest) TempDir() string {
	folder, err := os.MkdirTemp("", "laneway")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
