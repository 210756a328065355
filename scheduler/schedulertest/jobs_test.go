package schedulertest_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/schedulertest"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

func TestAssertionsSeeOnlyWaitingJobs(t *testing.T) {
	t.Parallel()
	q, work := oneJob(t, succeed), plain("work")
	schedulertest.Enqueue(q, work, item{math.MaxInt64}, worker.After(time.Hour))
	require.Equal(t, []item{{7}, {math.MaxInt64}}, schedulertest.Enqueued(q, work))
	q.Drain()
	require.Equal(t, epoch().Add(time.Hour), schedulertest.RequireEnqueued(q, work, item{math.MaxInt64}).Due)
	schedulertest.RequireNotEnqueued(q, work, item{7}, item{math.MaxInt64 - 1})
	schedulertest.RequireNotEnqueued(q, plain("other"))
	require.Len(t, schedulertest.Jobs(q, work), 2)
}

func TestArgumentsMatchHoweverAProducerSpeltThem(t *testing.T) {
	t.Parallel()
	type order struct {
		At    time.Time
		Extra map[string]any
	}
	q, attributes := schedulertest.Open(t), worker.Attributes{Category: "testing"}
	schedulertest.Enqueue(q, worker.Define[json.RawMessage]("order", attributes),
		json.RawMessage(`{"Extra": {"id": 9007199254740993}, "At": "2000-01-01T00:00:00.000Z"}`))
	schedulertest.RequireEnqueued(q, worker.Define[order]("order", attributes), order{epoch(), map[string]any{"id": int64(9007199254740993)}})
}

func TestFailedAssertionsPrintWhatIsThere(t *testing.T) {
	t.Parallel()
	work, other := plain("work"), plain("other")
	const there = `; the queue holds:
  job 1 work {"N":7} ready
  job 2 work {"N":8} scheduled, due in 1h0m0s
  job 3 work {"N":8} scheduled, due in 1h0m0s
`
	for want, assert := range map[string]func(*schedulertest.Queue){
		`expected one waiting job work {"N":9}, and found 0`:    func(q *schedulertest.Queue) { schedulertest.RequireEnqueued(q, work, item{9}) },
		`expected one waiting job work {"N":8}, and found 2`:    func(q *schedulertest.Queue) { schedulertest.RequireEnqueued(q, work, item{8}) },
		`expected one waiting job other {"N":7}, and found 0`:   func(q *schedulertest.Queue) { schedulertest.RequireEnqueued(q, other, item{7}) },
		`expected no waiting job work {"N":7}, and found job 1`: func(q *schedulertest.Queue) { schedulertest.RequireNotEnqueued(q, work) },
		`expected no waiting job work {"N":8}, and found job 2`: func(q *schedulertest.Queue) { schedulertest.RequireNotEnqueued(q, work, item{9}, item{8}) },
	} {
		require.Equal(t, want+there, failure(t, func(t testing.TB) {
			q := oneJob(t, succeed)
			schedulertest.Enqueue(q, work, item{8}, worker.After(time.Hour))
			schedulertest.Enqueue(q, work, item{8}, worker.After(time.Hour))
			assert(q)
		}))
	}
}

func TestRequireIdempotent(t *testing.T) {
	t.Parallel()
	work, follow := plain("work"), plain("follow")
	exec := func(query string) func(context.Context, *itemJob) error {
		return func(ctx context.Context, job *itemJob) error {
			_, err := job.DB.SQL().ExecContext(ctx, query, job.ID)
			return err
		}
	}
	const insert = `INSERT INTO payments (job) VALUES (?1)`
	for name, c := range map[string]struct {
		handle func(context.Context, *itemJob) error
		want   string
	}{
		"guarded by the job's id": {exec(`INSERT INTO payments (job) SELECT ?1 WHERE ?1 NOT IN (SELECT job FROM payments)`), ""},
		"written with its completion": {func(ctx context.Context, job *itemJob) error {
			return job.Complete(ctx, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, insert, job.ID)
				return err
			})
		}, ""},
		"unguarded": {exec(insert), "work is not idempotent\n  after one run:  1\n  after two runs: 2"},
		"through another job": {func(ctx context.Context, job *itemJob) error {
			_, err := follow.Enqueue(ctx, job.DB, item{})
			return err
		}, "work is not idempotent"},
		"failing the second time": {exec(`INSERT INTO payments (rowid) VALUES (?1)`), "UNIQUE"},
		"without an effect":       {succeed, "proves nothing"},
		"never done":              {failWith(worker.Snooze(time.Hour)), "is not done"},
	} {
		message, _ := pretend(t, func(t testing.TB) {
			q := schedulertest.New(t, scheduler.Config{}, work.Handle(c.handle), follow.Handle(exec(insert)))
			_, created := q.DB.SQL().ExecContext(t.Context(), `CREATE TABLE payments (job)`)
			schedulertest.RequireIdempotent(q, work, item{}, func() (count int) {
				if err := errors.Join(created, q.DB.SQL().QueryRowContext(t.Context(), `SELECT count(*) FROM payments`).Scan(&count)); err != nil {
					t.Errorf("%v", err)
				}
				return count
			})
		})
		require.Contains(t, message, c.want, name)
		require.Equal(t, c.want == "", message == "", "%s: %s", name, message)
	}
}

func TestRequireIdempotentSeesThroughASharedMap(t *testing.T) {
	t.Parallel()
	check := func(change func(map[int64]int)) string {
		message, _ := pretend(t, func(t testing.TB) {
			work, sent := plain("work"), map[int64]int{}
			q := schedulertest.New(t, scheduler.Config{}, work.Handle(func(context.Context, *itemJob) error { change(sent); return nil }))
			schedulertest.RequireIdempotent(q, work, item{}, func() map[int64]int { return sent })
		})
		return message
	}
	require.Contains(t, check(func(sent map[int64]int) { sent[1]++ }), "not idempotent")
	require.Empty(t, check(func(sent map[int64]int) { sent[1] = 1 }))
}

func TestRequireIdempotentSeesThroughSharedPointers(t *testing.T) {
	t.Parallel()
	type account struct {
		balance int
		Payer   *account
		test    testing.TB
	}
	check := func(change func(*account)) string {
		message, _ := pretend(t, func(t testing.TB) {
			work, accounts := plain("work"), map[string]*account{}
			q := schedulertest.New(t, scheduler.Config{}, work.Handle(func(context.Context, *itemJob) error {
				if accounts["ada"] == nil {
					accounts["ada"] = &account{test: t}
					accounts["ada"].Payer = accounts["ada"]
				}
				change(accounts["ada"])
				return nil
			}))
			schedulertest.RequireIdempotent(q, work, item{}, func() map[string]*account { return accounts })
		})
		return message
	}
	require.Regexp(t, `not idempotent\n.*ada:\{balance:5 .*\n.*ada:\{balance:10 `, check(func(a *account) { a.balance += 5 }))
	require.Empty(t, check(func(a *account) { a.balance = 5 }))
}

func TestStoreOptionsReachTheFile(t *testing.T) {
	t.Parallel()
	require.Contains(t, failure(t, func(t testing.TB) { oneJob(t, succeed, schedulertest.StoreOptions(store.MaxArgs(3))) }), "limit of 3")
}
