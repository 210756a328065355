package store

import "database/sql"

// rekeySpan is how many ids one step of re-keying covers.
const rekeySpan = 500

const selectRekey = `
	SELECT ` + spotColumns + `, coalesce(j.twin, ''), j.args
	FROM laneway_jobs j LEFT JOIN laneway_finished f USING (id)
	WHERE j.id >= ?1 AND j.id < ?1 + ?2 AND j.worker = ?3 AND f.state IS NOT 'done'`

// Rekey brings some of a worker's jobs that may still run to its present keying, and reports
// whether any are left. None of the worker's jobs may be running.
func (r *Round) Rekey(worker string, keyer Keyer) (more bool) {
	t := r.t
	t.flush()
	var from sql.NullInt64
	var keying string
	var jobs int64
	t.row(`
		SELECT (SELECT min(id) FROM laneway_jobs WHERE id >= rekey_from), keying,
			scheduled + ready + retrying + dead + cancelled + skipped
		FROM laneway_workers JOIN laneway_counts ON worker = name WHERE name = ?`, worker)(&from, &keying, &jobs)
	if !from.Valid || jobs == 0 {
		t.exec(`UPDATE laneway_workers SET rekey_from = NULL WHERE name = ?`, worker)
		return false
	}
	changes := map[spot]Keys{}
	var order []spot
	for scan := range t.rows(selectRekey, from.Int64, rekeySpan, worker) {
		var s spot
		var twin string
		var args []byte
		scan(s.fields(&twin, &args)...)
		if keys := keyer(keying, args); keys != (Keys{s.key, twin}) {
			changes[s], order = keys, append(order, s)
		}
	}
	for _, s := range order {
		t.rekey(s, changes[s])
	}
	t.exec(`UPDATE laneway_workers SET rekey_from = ? WHERE name = ?`, from.Int64+rekeySpan, worker)
	return true
}

func (t *txn) rekey(s spot, keys Keys) {
	t.exec(`UPDATE laneway_jobs SET key = ?, twin = ? WHERE id = ?`, orNull(keys.Key), orNull(keys.Twin), s.id)
	if !t.row(`SELECT 1 FROM laneway_ready WHERE `+atSpot, s.place()...)(new(int)) {
		return
	}
	t.withdraw(s, Ready)
	s.key = keys.Key
	t.makeReady(s)
	if keys.Twin != "" {
		const untried = `(SELECT attempts = 0 AND crashes = 0 AND due <= enqueued FROM laneway_jobs j WHERE j.id = laneway_ready.id)`
		t.exec(`UPDATE laneway_ready SET twin = ? WHERE `+atSpot+` AND `+untried, append([]any{keys.Twin}, s.place()...)...)
	}
}
