package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// Progress is how far a job has come, in units of its own choosing.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"` // 0 if it is not known
}

// Notes are what a handler tells about its job. A nil field leaves the stored one as it is.
type Notes struct {
	Output   *string
	Progress *Progress
	// Checkpoint says only that the attempt has saved one, which adds to the job's size.
	Checkpoint bool
}

func (t *txn) note(id int64, notes Notes) {
	if notes.Output != nil {
		t.exec(`INSERT INTO laneway_notes (job, output) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET output = ?2`, id, *notes.Output)
	}
	if progress := notes.Progress; progress != nil {
		t.exec(`INSERT INTO laneway_notes (job, done, total) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET done = ?2, total = ?3`,
			id, progress.Done, progress.Total)
	}
}

const whileCurrent = `id = ? AND process = ? AND token = ?`

// writeFor runs steps if claim is still its job's current attempt.
func (db *DB) writeFor(ctx context.Context, claim *Claim, steps func(*txn)) error {
	var current bool
	err := db.write(ctx, func(t *txn) {
		if current = t.row(`SELECT 1 FROM laneway_running WHERE `+whileCurrent, claim.ID, claim.process, claim.token)(new(int)); current {
			steps(t)
		}
	})
	if err == nil && !current {
		return ErrNotCurrent
	}
	return err
}

// Note stores notes while their attempt runs.
func (db *DB) Note(ctx context.Context, claim *Claim, notes Notes) error {
	return db.writeFor(ctx, claim, func(t *txn) { t.note(claim.ID, notes) })
}

// SaveCheckpoint stores what the job's next attempt resumes from. A checkpoint that differs
// from the last shows that the job advances, so it clears the job's count of crashes.
// It is saved even if ctx has ended.
func (db *DB) SaveCheckpoint(ctx context.Context, claim *Claim, checkpoint []byte) error {
	if len(checkpoint) > db.maxArgs {
		return errorOf(ErrTooLarge, "the checkpoint takes %d bytes, over the limit of %d", len(checkpoint), db.maxArgs)
	}
	const upsert = `
		INSERT INTO laneway_notes (job, checkpoint) VALUES (?1, ?2)
		ON CONFLICT DO UPDATE SET checkpoint = ?2 WHERE checkpoint IS NOT ?2`
	return outwaitLock(ctx, func(ctx context.Context) error {
		return db.writeFor(ctx, claim, func(t *txn) {
			if t.exec(upsert, claim.ID, checkpoint) > 0 {
				t.exec(`UPDATE laneway_jobs SET crashes = 0 WHERE id = ? AND crashes > 0`, claim.ID)
			}
		})
	})
}

// attemptPatience is how long a handler's own write waits for the lock. Giving up costs the job
// an attempt, so it is long; it is not endless, because the handler itself may hold the lock.
const attemptPatience = 2 * time.Minute

// outwaitLock tries a write once, and again while the file is locked and ctx lasts. The write
// never sees ctx end, because a commit that succeeded could then be reported as cancelled.
func outwaitLock(ctx context.Context, write func(context.Context) error) error {
	for start := time.Now(); ; {
		err := write(context.WithoutCancel(ctx))
		if !errors.Is(err, ErrLocked) && !isBusy(err) || ctx.Err() != nil || time.Since(start) >= attemptPatience {
			return err
		}
	}
}

// Checkpoint returns a job's last checkpoint, or nil if it has none.
func (db *DB) Checkpoint(ctx context.Context, id int64) (checkpoint []byte, err error) {
	err = db.read(ctx, func(t *txn) { t.row(`SELECT checkpoint FROM laneway_notes WHERE job = ?`, id)(&checkpoint) })
	return checkpoint, err
}

// Complete commits the writes of a callback together with the completion of claim's job.
// Once it has, the job ends as done whatever happens to its handler or its process.
// It fails with [ErrNotCurrent] if the job has been cancelled, completed or taken over.
func (db *DB) Complete(ctx context.Context, claim *Claim, writes func(*sql.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var tx *sql.Tx
	err := outwaitLock(ctx, func(ctx context.Context) (err error) {
		tx, err = db.app.BeginTx(ctx, nil)
		return err
	})
	if err != nil {
		return fmt.Errorf("begin the completion: %w", explain(err))
	}
	defer func() { _ = tx.Rollback() }()
	t := &txn{db: db, ctx: context.WithoutCancel(ctx), sql: tx}
	if t.exec(`UPDATE laneway_running SET completed = 1 WHERE NOT completed AND NOT cancel AND `+whileCurrent,
		claim.ID, claim.process, claim.token) == 0 {
		t.fail(ErrNotCurrent)
		return t.err
	}
	if err := writes(tx); err != nil {
		return err
	}
	if err := tx.Commit(); errors.Is(err, sql.ErrTxDone) {
		return errors.New("the completion's callback must leave the commit or rollback to Laneway")
	} else if err != nil {
		return fmt.Errorf("commit the completion: %w", err)
	}
	return nil
}
