package lb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
)

var errAbandoned = errors.New("the job's position is not in the primary's history; it was restored or replaced")

// history gives a SQLite database positions, by stamps: writes to a counter that travels with the data.
//
// A bare counter would be fooled by a restore, after which the same numbers are given out again. So
// each balancer writes under a random name, in a row of its own that holds its latest stamp, and
// moves that row on only from the value that it last wrote; otherwise it takes a new name. The
// stamps under one name thus form a chain with no fork, and a file contains a stamp exactly if its
// row of that name has reached the stamp's number.
type history struct {
	primary  *sqlx.DB
	position *probe
	last     mark // touched only by stamp, which the probe runs one at a time

	mu sync.Mutex
	// floor is this balancer's first stamp, which every copy must have. A restore made before the
	// balancer started may have abandoned writes with no stamp among them, and nothing else tells
	// a copy that holds those from one that is only a little behind.
	floor mark
}

func newHistory(primary *sqlx.DB, patience time.Duration) *history {
	h := &history{primary: primary}
	h.position = &probe{ask: h.stamp, patience: patience}
	return h
}

const (
	createStampsSQL = `CREATE TABLE IF NOT EXISTS laneway_stamps (counter INTEGER PRIMARY KEY, writer INTEGER NOT NULL UNIQUE)`
	firstStampSQL   = `INSERT INTO laneway_stamps (writer) VALUES (?) RETURNING counter`
	nextStampSQL    = `
UPDATE laneway_stamps SET counter = (SELECT max(counter) + 1 FROM laneway_stamps)
WHERE writer = ? AND counter = ? RETURNING counter`
	// A job whose writer has been forgotten uses the primary.
	forgetWritersSQL = `
DELETE FROM laneway_stamps
WHERE counter <= (SELECT counter FROM laneway_stamps ORDER BY counter DESC LIMIT 1 OFFSET 1000)`
)

func (h *history) stamp(ctx context.Context) (mark, error) {
	m := h.last
	h.last = mark{} // a commit that fails may still have happened
	var err error
	if m != (mark{}) {
		err = transact(ctx, h.primary, nil, func(tx *sqlx.Tx) error {
			return tx.GetContext(ctx, &m.Offset, nextStampSQL, m.Branch, m.Offset)
		})
	}
	forked := errors.Is(err, sql.ErrNoRows)
	if forked || m == (mark{}) {
		m, err = h.firstStamp(ctx)
	}
	if err != nil {
		return mark{}, err
	}
	h.last = m
	h.mu.Lock()
	defer h.mu.Unlock()
	if forked || h.floor == (mark{}) {
		h.floor = m
	}
	return m, nil
}

func (h *history) firstStamp(ctx context.Context) (mark, error) {
	// Outside the transaction, which must begin with a write to get the benefit of a busy timeout.
	if _, err := h.primary.ExecContext(ctx, createStampsSQL); err != nil {
		return mark{}, err
	}
	m := mark{Engine: engineSQLite, Branch: rand.Uint64() >> 1}
	err := transact(ctx, h.primary, nil, func(tx *sqlx.Tx) error {
		if err := tx.GetContext(ctx, &m.Offset, firstStampSQL, m.Branch); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, forgetWritersSQL)
		return err
	})
	return m, err
}

const containsSQL = `SELECT EXISTS (SELECT 1 FROM laneway_stamps WHERE writer = ? AND counter >= ?)`

// verify returns absent unless the primary contains the stamp m.
func (h *history) verify(ctx context.Context, m mark, absent error) error {
	var found bool
	if err := h.primary.GetContext(ctx, &found, containsSQL, m.Branch, m.Offset); err != nil {
		return fmt.Errorf("look up a stamp on the primary: %w", err)
	}
	if !found {
		return absent
	}
	return nil
}

// require returns the later of recorded and the floor, both of them verified.
func (h *history) require(ctx context.Context, recorded mark) (mark, error) {
	if err := h.verify(ctx, recorded, errAbandoned); err != nil {
		return mark{}, err
	}
	h.mu.Lock()
	floor := h.floor
	h.mu.Unlock()
	if floor != (mark{}) && floor.Branch == recorded.Branch && floor.Offset <= recorded.Offset {
		return recorded, nil
	}
	err := h.verify(ctx, floor, errAbandoned)
	if errors.Is(err, errAbandoned) { // no stamp yet, or a restore has taken it away
		if floor, err = h.position.take(ctx); err == nil {
			h.mu.Lock()
			h.floor = floor
			h.mu.Unlock()
		}
	}
	if floor.Offset > recorded.Offset {
		return floor, err
	}
	return recorded, err
}

const (
	hasStampsSQL = `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'laneway_stamps')`
	headSQL      = `SELECT writer, counter FROM laneway_stamps ORDER BY counter DESC LIMIT 1`
)

// headOf returns the latest stamp of a copy, provided that the primary contains it too.
// A copy from before the first stamp is at offset zero.
func (h *history) headOf(ctx context.Context, replica *sqlx.Tx) (mark, error) {
	head := mark{Engine: engineSQLite}
	var stamped bool
	if err := replica.GetContext(ctx, &stamped, hasStampsSQL); err != nil || !stamped {
		return head, err
	}
	err := replica.QueryRowContext(ctx, headSQL).Scan(&head.Branch, &head.Offset)
	if errors.Is(err, sql.ErrNoRows) {
		return head, nil
	}
	if err != nil {
		return head, err
	}
	return head, h.verify(ctx, head, errForeign)
}
