package store_test

import (
	"context"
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

// A job enqueued inside the application's transaction exists only if that commits.
func ExampleDB_In() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "laneway")
	exitOn(err)
	defer os.RemoveAll(folder)
	db, err := store.Open(ctx, filepath.Join(folder, "app.db"))
	exitOn(err)
	defer db.Close()
	_, err = db.SQL().ExecContext(ctx, `CREATE TABLE users (name TEXT CHECK (name != ''))`)
	exitOn(err)

	welcome := worker.Define[string]("welcome", worker.Attributes{Category: "onboarding"})
	signUp := func(name string) error {
		tx, err := db.SQL().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := welcome.Enqueue(ctx, db.In(tx), name); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO users VALUES (?)`, name); err != nil {
			return err
		}
		return tx.Commit()
	}
	fmt.Println("signed up:", signUp("ada") == nil, signUp("") == nil)

	for job, err := range db.Jobs(ctx, store.Filter{}) {
		exitOn(err)
		fmt.Printf("%s %s is %s\n", job.Worker, job.Args, job.State)
	}
	// Output:
	// signed up: true false
	// welcome "ada" is ready
}

func ExampleOpen() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "laneway")
	exitOn(err)
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "app.db")

	db, err := store.Open(ctx, path)
	exitOn(err)
	receipt, err := worker.Define[int]("invoice", worker.Attributes{Category: "billing"}).Enqueue(ctx, db, 42)
	exitOn(err)
	exitOn(db.Close())

	// A tool that only looks should not create a queue where a path was mistyped.
	db, err = store.Open(ctx, path, store.MustExist())
	exitOn(err)
	defer db.Close()
	job, err := db.Job(ctx, receipt.ID)
	exitOn(err)
	fmt.Println(job.Worker, job.State)
	// Output: invoice ready
}

func ExampleDB_Wait() {
	ctx, stop := context.WithCancel(context.Background())
	db, remove := exampleQueue()
	defer remove()

	square := worker.Define[int]("square", worker.Attributes{Category: "sums"})
	ended := make(chan error)
	go func() { // or in another process
		ended <- scheduler.Run(ctx, db, scheduler.Config{}, square.Handle(func(_ context.Context, job *worker.Job[int]) error {
			job.SetOutput(fmt.Sprint(job.Args * job.Args))
			return nil
		}))
	}()

	receipt, err := square.Enqueue(ctx, db, 12)
	exitOn(err)
	job, err := db.Wait(ctx, receipt.ID)
	exitOn(err)
	fmt.Println(job.State, job.Output)

	stop()
	exitOn(<-ended)
	// Output: done 144
}

func ExampleDB_Apply() {
	ctx := context.Background()
	db, remove := exampleQueue()
	defer remove()

	remind := worker.Define[string]("remind", worker.Attributes{Category: "onboarding"})
	receipt, err := remind.Enqueue(ctx, db, "ada", worker.After(24*time.Hour))
	exitOn(err)
	for _, action := range []store.Action{store.Cancel, store.Retry} {
		exitOn(db.Apply(ctx, action, receipt.ID))
		job, err := db.Job(ctx, receipt.ID)
		exitOn(err)
		fmt.Printf("after %s: %s\n", action, job.State)
	}
	// Output:
	// after cancel: cancelled
	// after retry: ready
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
