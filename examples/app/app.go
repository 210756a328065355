package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/http"

	"github.com/laneway/laneway/store"
)

const schema = `
	CREATE TABLE IF NOT EXISTS users (
		id      INTEGER PRIMARY KEY,
		email   TEXT NOT NULL UNIQUE COLLATE NOCASE,
		session BLOB NOT NULL UNIQUE, -- a hash of the cookie
		photos  INTEGER NOT NULL DEFAULT 0 -- kept by count_photos
	) STRICT;
	CREATE TABLE IF NOT EXISTS photos (
		id        INTEGER PRIMARY KEY,
		user_id   INTEGER NOT NULL REFERENCES users,
		name      TEXT NOT NULL,
		state     TEXT NOT NULL DEFAULT 'waiting', -- then ready or damaged
		in_digest INTEGER NOT NULL DEFAULT 0,
		thumbnail BLOB
	) STRICT;
	CREATE TABLE IF NOT EXISTS originals ( -- apart, so that changing a photo does not rewrite them
		photo_id INTEGER PRIMARY KEY REFERENCES photos,
		image    BLOB NOT NULL
	) STRICT;
	CREATE INDEX IF NOT EXISTS photos_by_user ON photos (user_id)`

const maxPhotos = 500 // for each user

type app struct {
	db   *store.DB
	mail mailer
}

func newApp(ctx context.Context, db *store.DB, mail mailer) (*app, error) {
	if _, err := db.SQL().ExecContext(ctx, schema); err != nil {
		return nil, fmt.Errorf("create the tables: %w", err)
	}
	return &app{db, mail}, nil
}

// A refusal is an error that is the user's to mend.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

func hash(session string) []byte { return new(sha256.Sum256([]byte(session)))[:] }

// addUser stores a user and the job that welcomes them. Both are committed, or neither.
func (a *app) addUser(ctx context.Context, email string) (session string, err error) {
	tx, err := a.db.SQL().BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback()

	session = rand.Text()
	var id int64
	err = tx.QueryRowContext(ctx, `INSERT INTO users (email, session) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id`,
		email, hash(session)).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return "", refusal{http.StatusConflict, email + " has an album already."}
	} else if err != nil {
		return "", err
	}
	if _, err := sendMail.Enqueue(ctx, a.db.In(tx), letter{UserID: id, Subject: "Welcome", Body: "Your album is ready."}); err != nil {
		return "", err
	}
	return session, tx.Commit()
}

// addPhoto stores a photo and the job that makes its thumbnail.
func (a *app) addPhoto(ctx context.Context, userID int64, name string, original []byte) error {
	tx, err := a.db.SQL().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	var id int64
	err = tx.QueryRowContext(ctx, `
		INSERT INTO photos (user_id, name)
		SELECT ?1, ?2 WHERE (SELECT count(*) FROM photos WHERE user_id = ?1) < ?3 RETURNING id`,
		userID, name, maxPhotos).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return refusal{http.StatusConflict, fmt.Sprintf("Your album is full: it holds %d photos.", maxPhotos)}
	} else if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO originals VALUES (?, ?)`, id, original); err != nil {
		return err
	}
	if _, err := makeThumbnail.Enqueue(ctx, a.db.In(tx), upload{UserID: userID, PhotoID: id}); err != nil {
		return err
	}
	return tx.Commit()
}
