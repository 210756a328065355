// Replicas shows a job that reads from a copy of the database only when the copy has caught up.
//
// It needs no server: the copy is made with VACUUM INTO. In production `litestream restore -f`
// would keep it, or lb.Postgres would take the place of lb.SQLite.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/laneway/laneway/lb"
	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/store"
	"github.com/laneway/laneway/worker"
)

type order struct{ ID int64 }

var sendReceipt = worker.Define[order]("send_receipt", worker.Attributes{Category: "billing", Consistency: lb.Sticky})

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "replicas")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := store.Open(ctx, filepath.Join(dir, "primary.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.SQL().ExecContext(ctx, `CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)`); err != nil {
		return err
	}

	replica := filepath.Join(dir, "replica.db")
	balancer, err := lb.New(lb.SQLite("main", db.SQL(), replica))
	if err != nil {
		return err
	}
	db.TrackPositions(balancer)

	// The copy is taken between the two orders, so it has only the first.
	first, err := placeOrder(ctx, db, "teapot")
	if err != nil {
		return err
	}
	if _, err := db.SQL().ExecContext(ctx, `VACUUM INTO ?`, replica); err != nil {
		return err
	}
	second, err := placeOrder(ctx, db, "kettle")
	if err != nil {
		return err
	}
	return serve(ctx, db, balancer, first, second)
}

// placeOrder enqueues after its write has committed, so that the job's position covers the write.
func placeOrder(ctx context.Context, db *store.DB, item string) (job int64, err error) {
	var o order
	if err := db.SQL().QueryRowContext(ctx, `INSERT INTO orders (item) VALUES (?) RETURNING id`, item).Scan(&o.ID); err != nil {
		return 0, err
	}
	receipt, err := sendReceipt.Enqueue(ctx, db, o)
	return receipt.ID, err
}

// serve runs a scheduler until the jobs have ended, and prints their output.
func serve(ctx context.Context, db *store.DB, balancer *lb.Balancer, jobs ...int64) error {
	handler := sendReceipt.Handle(func(ctx context.Context, job *worker.Job[order]) error {
		var row struct{ Item, File string }
		const query = `SELECT item, file FROM orders, pragma_database_list WHERE id = ? AND name = 'main'`
		if err := balancer.Session(ctx, "main").Get(ctx, &row, query, job.Args.ID); err != nil {
			return err
		}
		job.SetOutput(fmt.Sprintf("%s, read from %s", row.Item, filepath.Base(row.File)))
		return nil
	})
	config := scheduler.Config{Balancer: balancer, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return scheduler.Run(ctx, db, config, handler) })
	group.Go(func() error {
		defer stop()
		for _, id := range jobs {
			job, err := db.Wait(ctx, id)
			if err != nil {
				return err
			}
			fmt.Println(job.Output)
		}
		return nil
	})
	return group.Wait()
}
