package schedulertest_test

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/schedulertest"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

// oneJob opens a queue that holds job 1, work {"N":7}.
func oneJob(t testing.TB, handle func(context.Context, *itemJob) error, options ...schedulertest.Option) *schedulertest.Queue {
	q, work := schedulertest.Open(t, options...), plain("work")
	q.Use(scheduler.Config{}, work.Handle(handle))
	schedulertest.Enqueue(q, work, item{7})
	return q
}

func TestUnexpectedFailureEndsTheTestAtOnce(t *testing.T) {
	t.Parallel()
	for want, handle := range map[string]func(context.Context, *itemJob) error{
		"boom":                  failWith(errors.New("boom")),
		"for good":              failWith(worker.Permanent(errors.New("for good"))),
		"busy":                  failWith(worker.RetryAfter(0, errors.New("busy"))),
		"panic: oh no":          func(context.Context, *itemJob) error { panic("oh no") },
		"the handler ended its": func(context.Context, *itemJob) error { runtime.Goexit(); return nil },
	} {
		var q *schedulertest.Queue
		message := failure(t, func(t testing.TB) {
			q = oneJob(t, handle)
			q.Advance(day)
			t.Errorf("went on")
		})
		require.Contains(t, message, `job 1, work {"N":7}, failed in attempt 1: `+want)
		require.NotContains(t, message, "went on")
		require.Equal(t, epoch(), q.Now())
	}
}

func TestErrorsThatSpendNoAttemptAreNoFailures(t *testing.T) {
	t.Parallel()
	for state, handle := range map[store.State]func(context.Context, *itemJob) error{
		store.Scheduled: failWith(worker.Snooze(time.Hour)),
		store.Done: func(ctx context.Context, job *itemJob) error {
			return errors.Join(job.Complete(ctx, func(*sql.Tx) error { return nil }), errors.New("too late to matter"))
		},
		store.Cancelled: func(ctx context.Context, job *itemJob) error {
			err := job.DB.Apply(context.WithoutCancel(ctx), store.Cancel, job.ID)
			<-ctx.Done()
			return errors.Join(err, ctx.Err())
		},
	} {
		q := oneJob(t, handle)
		q.Drain()
		require.Equal(t, state, q.Job(1).State)
	}
}

func TestExpectationCoversOnlyItsWorkerAndItsText(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"other": "boom", "work": "bang"} {
		require.Contains(t, failure(t, func(t testing.TB) {
			q := oneJob(t, failWith(errors.New("boom")))
			q.ExpectFailure(plain(name), text)
			q.Drain()
		}), "failed in attempt 1: boom")
	}
}

func TestExpectedFailureMustHappen(t *testing.T) {
	t.Parallel()
	require.Equal(t, "expected work to fail with an error that contains \"boom\", but it never did\n", failure(t, func(t testing.TB) {
		q := oneJob(t, succeed)
		q.ExpectFailure(plain("work"), "boom")
		q.Drain()
	}))
}

func TestEndlessChainFailsTheTest(t *testing.T) {
	t.Parallel()
	spawn := func(count int) func(context.Context, *itemJob) error {
		return func(ctx context.Context, job *itemJob) error {
			_, err := plain("work").EnqueueMany(ctx, job.DB, make([]item, count))
			return err
		}
	}
	for name, handle := range map[string]func(context.Context, *itemJob) error{
		"one line":     spawn(1),
		"branches":     spawn(3),
		"zero snoozes": failWith(worker.Snooze(0)),
		"tiny snoozes": failWith(worker.Snooze(time.Millisecond)),
	} {
		message := failure(t, func(t testing.TB) { oneJob(t, handle, schedulertest.MaxChain(50)).Advance(day) })
		require.Regexp(t, `^an endless chain: job \d+, work `, message, name)
	}
}

func TestDefaultsCatchAChainAndKeepTheLogShort(t *testing.T) {
	t.Parallel()
	message, log := pretend(t, func(t testing.TB) { oneJob(t, failWith(worker.Snooze(0))).Drain() })
	require.Contains(t, message, `an endless chain: job 1, work {"N":7}, follows 2000 jobs and snoozes`)
	require.Less(t, strings.Count(log, "\n"), 510)
	require.Contains(t, log, "log ends after 500 lines")
}

func waitForEver(release <-chan struct{}) { <-release }

func TestHungHandlerIsNamedWithItsStack(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	// On a busy machine, a short patience can end before the handler has begun.
	var message string
	for patience := 250 * time.Millisecond; patience < time.Minute && !strings.Contains(message, "waitForEver"); patience *= 4 {
		message = failure(t, func(t testing.TB) {
			oneJob(t, func(context.Context, *itemJob) error { waitForEver(release); return nil }, schedulertest.Patience(patience)).Drain()
		})
	}
	require.Contains(t, message, `job 1, work {"N":7}, hangs`)
	require.Regexp(t, `waitForEver \S+failures_test.go:\d+`, message)
}

func TestForgottenTransactionIsPointedOut(t *testing.T) {
	t.Parallel()
	require.Contains(t, failure(t, func(fake testing.TB) {
		q := oneJob(fake, succeed, schedulertest.Patience(200*time.Millisecond))
		tx, err := q.DB.SQL().BeginTx(t.Context(), nil)
		if err == nil {
			defer func() { _ = tx.Rollback() }()
			q.Drain()
		}
	}), "commit it before Drain")
}

func TestMisuseIsExplained(t *testing.T) {
	t.Parallel()
	require.Contains(t, failure(t, func(t testing.TB) {
		var q *schedulertest.Queue
		q = oneJob(t, func(context.Context, *itemJob) error { q.Drain(); return nil })
		q.Drain()
	}), "not from a handler")
	require.Contains(t, failure(t, func(t testing.TB) { schedulertest.Open(t).Interrupt() }), "nothing to interrupt")
	require.Contains(t, failure(t, func(t testing.TB) { schedulertest.Open(t, schedulertest.Patience(0)) }), "above 0")
}

func TestLogsGoToTheTestOnTheFakeClock(t *testing.T) {
	t.Parallel()
	message, log := pretend(t, func(t testing.TB) {
		q := oneJob(t, func(ctx context.Context, _ *itemJob) error { worker.Logger(ctx).Info("hello"); return nil })
		schedulertest.Enqueue(q, plain("work"), item{}, worker.After(time.Hour))
		q.Advance(day)
	})
	require.Empty(t, message)
	require.Contains(t, log, "time=2000-01-01T01:00:00.000Z level=INFO msg=hello worker=work id=2")
	require.Contains(t, log, "outcome=done")
}

func TestFailedTestShowsWhatTheQueueHolds(t *testing.T) {
	t.Parallel()
	_, log := pretend(t, func(t testing.TB) {
		schedulertest.Enqueue(schedulertest.Open(t), plain("mail"), item{1})
		t.Errorf("no mail came")
	})
	require.Contains(t, log, `job 1 mail {"N":1} ready, no handler`)
}

func TestCheckDefinitionsListsEveryFault(t *testing.T) {
	t.Parallel()
	hasty := define("hasty", worker.Attributes{Urgency: worker.High, External: true}).Handle(succeed)
	nameless := worker.Define[item]("nobodys", worker.Attributes{}).Handle(succeed)
	message := failure(t, func(t testing.TB) { schedulertest.CheckDefinitions(t, scheduler.Config{}, hasty, nameless) })
	require.Contains(t, message, `"hasty"`)
	require.Contains(t, message, `"nobodys"`)
	require.Equal(t, message, failure(t, func(t testing.TB) { schedulertest.New(t, scheduler.Config{}, hasty, nameless) }))

	good := define("good", worker.Attributes{External: true}).Handle(succeed)
	require.Equal(t, "external", schedulertest.CheckDefinitions(t, scheduler.Config{}, good).Workers[0].Lane)
	require.Contains(t, failure(t, func(t testing.TB) {
		schedulertest.CheckDefinitions(t, scheduler.Config{Routes: []scheduler.Route{{Selector: "name=god", Lane: "own"}}}, good)
	}), `no worker "god"`)
	require.Contains(t, failure(t, func(t testing.TB) { schedulertest.CheckDefinitions(t, scheduler.Config{}) }), "nothing to check")
}
