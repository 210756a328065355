package store

import (
	"context"
	"database/sql"
	"time"
)

// A Minute sums up the attempts of one worker that ended in it.
// Where old roll-ups have been thinned, it stands for the dropped ones after it too.
type Minute struct {
	Start time.Time
	Stats
}

// Minutes returns, oldest first, the minutes in which a worker's attempts have ended,
// from the one that since is in.
func (db *DB) Minutes(ctx context.Context, worker string, since time.Time) (minutes []Minute, err error) {
	const selectMinutes = `SELECT minute, stats FROM laneway_rollups WHERE worker = ? AND minute >= ? ORDER BY minute`
	err = db.read(ctx, func(t *txn) {
		for scan := range t.rows(selectMinutes, worker, micros(since)/microsPerMinute) {
			var minute int64
			var encoded []byte
			scan(&minute, &encoded)
			minutes = append(minutes, Minute{timeOf(minute * microsPerMinute), decodeStats(encoded)})
		}
		after := t.totals(worker)
		for i := len(minutes) - 1; i >= 0; i-- {
			before := minutes[i].Stats
			after.addTimes(&before, -1)
			minutes[i].Stats, after = after, before
		}
	})
	return minutes, err
}

// MeanDue returns the mean due time of a worker's ready jobs, or zero if it has none. It reads them all.
func (db *DB) MeanDue(ctx context.Context, worker string) (time.Time, error) {
	var due sql.NullInt64
	err := db.read(ctx, func(t *txn) {
		t.row(`SELECT CAST(avg(due) AS INTEGER) FROM laneway_ready WHERE worker = ?`, worker)(&due)
	})
	return timeOrZero(due), err
}
