-- Times are microseconds since the Unix epoch. A job has one row in laneway_jobs, and one
-- in exactly one of laneway_scheduled, laneway_ready, laneway_running and laneway_finished.

-- +goose Up
CREATE TABLE laneway_meta (
    one      INTEGER PRIMARY KEY CHECK (one = 1),
    last_id  INTEGER NOT NULL, -- the highest id among deleted jobs, so that none is used again
    controls INTEGER NOT NULL  -- rises whenever serving processes must read their controls again
) STRICT;
INSERT INTO laneway_meta VALUES (1, 0, 0);

-- A job that succeeds at its first attempt never has this row changed.
CREATE TABLE laneway_jobs (
    id       INTEGER PRIMARY KEY,
    worker   TEXT    NOT NULL,
    priority INTEGER NOT NULL,
    enqueued INTEGER NOT NULL,
    due      INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0, -- failed ones
    crashes  INTEGER NOT NULL DEFAULT 0,
    lagged   INTEGER NOT NULL DEFAULT 0, -- put back once already for a lagging replica
    key      TEXT, -- digest of the arguments that a per-key limit goes by
    twin     TEXT, -- digest of the arguments that deduplication goes by
    cron     TEXT,
    position BLOB,
    args     BLOB    NOT NULL
) STRICT;

CREATE TABLE laneway_scheduled (
    due    INTEGER NOT NULL,
    id     INTEGER NOT NULL,
    worker TEXT    NOT NULL,
    state  TEXT    NOT NULL, -- scheduled or retrying
    PRIMARY KEY (due, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX laneway_scheduled_workers ON laneway_scheduled (worker, due, id, state);

-- Stored in the order of claiming, so held jobs lie in ranges that no claim reads.
CREATE TABLE laneway_ready (
    worker TEXT    NOT NULL,
    key    TEXT    NOT NULL, -- the job's key, '' without one, '!' for a crash suspect
    rank   INTEGER NOT NULL, -- the priority, negated
    due    INTEGER NOT NULL,
    id     INTEGER NOT NULL,
    twin   TEXT, -- set only while new twins may merge into this job
    PRIMARY KEY (worker, key, rank, due, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX laneway_ready_twins ON laneway_ready (worker, twin) WHERE twin IS NOT NULL;

-- One row for each key with ready jobs. A key that has been served goes to the back.
CREATE TABLE laneway_turns (
    turn   INTEGER PRIMARY KEY,
    worker TEXT    NOT NULL,
    key    TEXT    NOT NULL,
    rank   INTEGER NOT NULL, -- of the key's first job
    UNIQUE (worker, key)
) STRICT;
CREATE INDEX laneway_turns_order ON laneway_turns (worker, rank);

CREATE TABLE laneway_running (
    id        INTEGER PRIMARY KEY,
    process   INTEGER NOT NULL,
    token     INTEGER NOT NULL, -- with the process, names one attempt
    started   INTEGER NOT NULL,
    cancel    INTEGER NOT NULL DEFAULT 0,
    completed INTEGER NOT NULL DEFAULT 0 -- the handler committed its writes with its completion
) STRICT;

CREATE TABLE laneway_finished (
    id       INTEGER PRIMARY KEY,
    worker   TEXT    NOT NULL,
    state    TEXT    NOT NULL, -- done, dead, cancelled or skipped
    attempts INTEGER NOT NULL,
    started  INTEGER,
    ended    INTEGER NOT NULL,
    size     INTEGER NOT NULL  -- about how many bytes deleting the job frees
) STRICT;
CREATE INDEX laneway_finished_workers ON laneway_finished (worker);
CREATE INDEX laneway_finished_ages ON laneway_finished (ended) WHERE state != 'dead';
CREATE INDEX laneway_finished_failures ON laneway_finished (state, worker, ended) WHERE state != 'done';

CREATE TABLE laneway_errors (
    job     INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    message TEXT    NOT NULL,
    PRIMARY KEY (job, attempt)
) STRICT;

CREATE TABLE laneway_notes (
    job        INTEGER PRIMARY KEY,
    done       INTEGER,
    total      INTEGER,
    checkpoint BLOB,
    output     TEXT
) STRICT;

CREATE TABLE laneway_processes (
    id       INTEGER PRIMARY KEY, -- random
    lock     TEXT    NOT NULL,    -- the file whose lock proves that the process lives
    pid      INTEGER NOT NULL,
    started  INTEGER NOT NULL,
    stopping INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE laneway_workers (
    name       TEXT PRIMARY KEY,
    attributes TEXT    NOT NULL,
    keying     TEXT    NOT NULL, -- how a job's key and twin follow from its arguments
    rekey_from INTEGER,          -- jobs from this id to rekey_to may still have an older keying
    rekey_to   INTEGER,
    lane       TEXT    NOT NULL,
    rule       TEXT    NOT NULL,
    slots      INTEGER NOT NULL,
    owner      INTEGER,
    hold       TEXT    NOT NULL DEFAULT '', -- why the owner starts none of its jobs
    hold_cause INTEGER NOT NULL DEFAULT 0,  -- 2 a limit, 3 a pause, 4 neither
    hold_fault INTEGER NOT NULL DEFAULT 0,  -- a function of the user's is failing
    cap        INTEGER NOT NULL DEFAULT 0,  -- the concurrency limit that the owner applies
    key_cap    INTEGER NOT NULL DEFAULT 0,
    override   INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE laneway_counts (
    worker    TEXT PRIMARY KEY,
    scheduled INTEGER NOT NULL DEFAULT 0,
    ready     INTEGER NOT NULL DEFAULT 0,
    running   INTEGER NOT NULL DEFAULT 0,
    retrying  INTEGER NOT NULL DEFAULT 0,
    done      INTEGER NOT NULL DEFAULT 0,
    dead      INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    skipped   INTEGER NOT NULL DEFAULT 0,
    suspects  INTEGER NOT NULL DEFAULT 0, -- of the ready ones
    enqueued  INTEGER NOT NULL DEFAULT 0, -- ever
    bytes     INTEGER NOT NULL DEFAULT 0, -- size of the finished jobs that are not dead
    minute    INTEGER NOT NULL DEFAULT 0, -- of the newest roll-up
    stats     BLOB                        -- totals over every attempt so far
) STRICT, WITHOUT ROWID;

-- A worker's totals as they stood when a minute with results began; worker '' sums them all.
-- A period is the difference of two rows, so deleting rows loses resolution and no counts.
CREATE TABLE laneway_rollups (
    worker TEXT    NOT NULL,
    minute INTEGER NOT NULL,
    stats  BLOB    NOT NULL,
    PRIMARY KEY (worker, minute)
) STRICT, WITHOUT ROWID;

-- The recent starts of rate-limited workers, numbered first to last.
CREATE TABLE laneway_starts (
    worker TEXT    NOT NULL,
    first  INTEGER NOT NULL,
    last   INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    PRIMARY KEY (worker, first)
) STRICT, WITHOUT ROWID;

-- The last rule that matches a worker decides.
CREATE TABLE laneway_pauses (
    rule     INTEGER PRIMARY KEY,
    selector TEXT    NOT NULL,
    paused   INTEGER NOT NULL
) STRICT;

CREATE TABLE laneway_flags (
    name     TEXT PRIMARY KEY,
    declared REAL NOT NULL, -- percent of the time
    override REAL
) STRICT, WITHOUT ROWID;

CREATE TABLE laneway_crons (
    worker   TEXT    NOT NULL,
    name     TEXT    NOT NULL,
    schedule TEXT    NOT NULL,
    timezone TEXT    NOT NULL,
    next     INTEGER NOT NULL,
    last     INTEGER,
    last_job INTEGER,
    skipped  INTEGER NOT NULL DEFAULT 0,
    args     BLOB    NOT NULL,
    PRIMARY KEY (worker, name)
) STRICT, WITHOUT ROWID;

-- What enqueues with an idempotency key answered.
CREATE TABLE laneway_requests (
    key      TEXT    NOT NULL UNIQUE,
    digest   BLOB    NOT NULL,
    at       INTEGER NOT NULL,
    receipts TEXT    NOT NULL
) STRICT;
CREATE INDEX laneway_requests_ages ON laneway_requests (at);
