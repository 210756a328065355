package trial

import (
	"context"
	"database/sql"
	"encoding/json"
)

// floor is the least that a durable enqueue can do: a prepared INSERT into a table with no index, and a commit.
type floor struct {
	*sql.DB
	insert *sql.Stmt
}

func openFloor(ctx context.Context, spec Spec) (producer, error) {
	db, err := openSQLite(spec.Address)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, args BLOB NOT NULL)`); err != nil {
		return nil, err
	}
	insert, err := db.PrepareContext(ctx, `INSERT INTO jobs (args) VALUES (?)`)
	return &floor{DB: db, insert: insert}, err
}

func (f *floor) enqueue(ctx context.Context, job args, _ bool) error {
	return insertJob(ctx, f.insert, job)
}

func (f *floor) enqueueMany(ctx context.Context, jobs []args) error {
	return inTransaction(ctx, f.DB, func(tx *sql.Tx) error {
		insert := tx.StmtContext(ctx, f.insert)
		for _, job := range jobs {
			if err := insertJob(ctx, insert, job); err != nil {
				return err
			}
		}
		return nil
	})
}

func insertJob(ctx context.Context, insert *sql.Stmt, job args) error {
	encoded, err := json.Marshal(job)
	if err != nil {
		return err
	}
	_, err = insert.ExecContext(ctx, encoded)
	return err
}

func (f *floor) unfinished(ctx context.Context) (jobs int, err error) {
	err = f.QueryRowContext(ctx, `SELECT count(*) FROM jobs`).Scan(&jobs)
	return jobs, err
}
