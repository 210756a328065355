package worker_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

func ExampleDefine() {
	type Welcome struct{ UserID int64 }
	sendWelcome := worker.Define[Welcome]("send_welcome", worker.Attributes{Category: "onboarding", External: true})

	db, remove := exampleQueue()
	defer remove()
	_, err := sendWelcome.Enqueue(context.Background(), db, Welcome{UserID: 7})
	exitOn(err)

	runDueJobs(db, sendWelcome.Handle(func(_ context.Context, job *worker.Job[Welcome]) error {
		fmt.Println("welcome, user", job.Args.UserID)
		return nil
	}))
	// Output: welcome, user 7
}

// A job of an idempotent worker is merged into a waiting one with the same arguments.
func ExampleDefinition_EnqueueMany() {
	reindex := worker.Define[string]("reindex", worker.Attributes{Category: "search", Idempotent: true})

	db, remove := exampleQueue()
	defer remove()
	receipts, err := reindex.EnqueueMany(context.Background(), db, []string{"books", "films", "books"})
	exitOn(err)
	fmt.Printf("%+v\n", receipts)
	// Output: [{ID:1 Duplicate:false} {ID:2 Duplicate:false} {ID:1 Duplicate:true}]
}

// The handler's error decides what becomes of the job.
func ExampleDefinition_Handle() {
	ctx := context.Background()
	charge := worker.Define[string]("charge", worker.Attributes{Category: "billing", External: true})
	handler := charge.Handle(func(_ context.Context, job *worker.Job[string]) error {
		switch job.Args {
		case "bank is down":
			return errors.New("no answer")
		case "card is stolen":
			return worker.Permanent(errors.New("refused"))
		case "payment is pending":
			return worker.Snooze(time.Hour)
		}
		return nil
	})

	db, remove := exampleQueue()
	defer remove()
	receipts, err := charge.EnqueueMany(ctx, db, []string{"all is well", "bank is down", "card is stolen", "payment is pending"})
	exitOn(err)
	runDueJobs(db, handler)
	for _, receipt := range receipts {
		job, err := db.Job(ctx, receipt.ID)
		exitOn(err)
		fmt.Printf("%s: %s, attempts %d\n", job.Args, job.State, job.Attempts)
	}
	// Output:
	// "all is well": done, attempts 1
	// "bank is down": retrying, attempts 1
	// "card is stolen": dead, attempts 1
	// "payment is pending": scheduled, attempts 0
}

func ExampleMiddleware() {
	trace := func(next worker.Func) worker.Func {
		return func(ctx context.Context, job *worker.RawJob) error {
			err := next(ctx, job)
			fmt.Printf("%s(%s) returned %v\n", job.Worker, job.Args, err)
			return err
		}
	}
	ping := worker.Define[int]("ping", worker.Attributes{Category: "health"})

	db, remove := exampleQueue()
	defer remove()
	_, err := ping.Enqueue(context.Background(), db, 1)
	exitOn(err)
	runDueJobs(db, ping.Handle(func(context.Context, *worker.Job[int]) error { return nil }).With(trace))
	// Output: ping(1) returned <nil>
}

// An attempt that fails or is interrupted leaves its checkpoint to the next.
func ExampleResume() {
	importPages := worker.Define[int]("import_pages", worker.Attributes{Category: "imports"})
	handler := importPages.Handle(func(ctx context.Context, job *worker.Job[int]) error {
		done, err := worker.Resume[int](ctx, job)
		if err != nil {
			return err
		}
		for page := done.Value + 1; page <= job.Args; page++ {
			if page == 3 && job.Attempt == 1 {
				return worker.RetryAfter(0, errors.New("the connection broke"))
			}
			fmt.Printf("attempt %d: page %d\n", job.Attempt, page)
			job.SetProgress(page, job.Args)
			if err := done.Save(ctx, page); err != nil {
				return err
			}
		}
		return nil
	})

	db, remove := exampleQueue()
	defer remove()
	_, err := importPages.Enqueue(context.Background(), db, 4)
	exitOn(err)
	runDueJobs(db, handler)
	// Output:
	// attempt 1: page 1
	// attempt 1: page 2
	// attempt 2: page 3
	// attempt 2: page 4
}

// The balance and the job's end commit together, so no crash can credit an amount twice.
func ExampleJob_Complete() {
	ctx := context.Background()
	credit := worker.Define[int]("credit", worker.Attributes{Category: "billing"})
	handler := credit.Handle(func(ctx context.Context, job *worker.Job[int]) error {
		return job.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE account SET balance = balance + ?`, job.Args)
			return err
		})
	})

	db, remove := exampleQueue()
	defer remove()
	_, err := db.SQL().ExecContext(ctx, `CREATE TABLE account AS SELECT 0 AS balance`)
	exitOn(err)
	_, err = credit.EnqueueMany(ctx, db, []int{10, 20, 30})
	exitOn(err)
	runDueJobs(db, handler)

	var balance int
	exitOn(db.SQL().QueryRowContext(ctx, `SELECT balance FROM account`).Scan(&balance))
	fmt.Println(balance)
	// Output: 60
}

// runDueJobs runs a scheduler until nothing is due.
func runDueJobs(db *store.DB, handlers ...worker.Handler) {
	s, err := scheduler.New(db, scheduler.Config{}, handlers...)
	exitOn(err)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, err := s.Drain(ctx)
		exitOn(err)
	}()
	exitOn(s.Run(ctx))
}

// exampleQueue opens a queue in a temporary folder.
func exampleQueue() (db *store.DB, remove func()) {
	folder, err := os.MkdirTemp("", "laneway")
	exitOn(err)
	db, err = store.Open(context.Background(), filepath.Join(folder, "app.db"))
	exitOn(err)
	return db, func() { exitOn(errors.Join(db.Close(), os.RemoveAll(folder))) }
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
