//go:build unix

package lb_test

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/lb"
)

// file is a SQLite primary with a table of notes.
type file struct {
	*sql.DB
	path string
}

func openSQLite(t testing.TB, path string) file {
	uri := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(30000)&_pragma=synchronous(off)"}
	db, err := sql.Open("sqlite", uri.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return file{db, path}
}

func newSQLite(t testing.TB) file {
	f := openSQLite(t, filepath.Join(t.TempDir(), "primary.db"))
	_, err := f.Exec(`PRAGMA journal_mode = wal; ` + createNotes)
	require.NoError(t, err)
	return f
}

func copyPath(t testing.TB) string { return filepath.Join(t.TempDir(), "copy.db") }

func (f file) copyTo(t testing.TB, path string) {
	_, err := f.Exec(`VACUUM INTO ?`, path+".new")
	assert.NoError(t, err)
	assert.NoError(t, os.Rename(path+".new", path))
}

func (f file) rig(r replication, copies ...string) *rig {
	return &rig{
		replication: r,
		primary:     f.DB,
		database:    func(name string) lb.Database { return lb.SQLite(name, f.DB, copies...) },
		onReplica:   `(SELECT file LIKE '%copy.db' FROM pragma_database_list WHERE name = 'main')`,
	}
}

// copier replaces a copy of the primary every few milliseconds.
type copier struct {
	t       testing.TB
	primary file
	path    string
	halt    func()
}

func newCopier(t testing.TB, primary file) *copier {
	c := &copier{t: t, primary: primary, path: copyPath(t)}
	c.resume()
	t.Cleanup(c.pause)
	return c
}

func (c *copier) rig() *rig { return c.primary.rig(c, c.path) }
func (c *copier) pause()    { c.halt() }
func (c *copier) start()    { c.resume() }

func (c *copier) resume() {
	c.primary.copyTo(c.t, c.path)
	quit, done := make(chan struct{}), make(chan struct{})
	c.halt = sync.OnceFunc(func() { close(quit); <-done })
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				return
			case <-time.After(40 * time.Millisecond):
				c.primary.copyTo(c.t, c.path)
			}
		}
	}()
}

func (c *copier) stop() {
	c.pause()
	require.NoError(c.t, os.Remove(c.path))
}

// follower is `litestream replicate` into a folder, and `litestream restore -f` out of it.
type follower struct {
	t                  testing.TB
	primary            file
	tool, config, path string
	interval           time.Duration
	process            process
}

func newFollower(t testing.TB, primary file) *follower {
	return newFollowerEvery(t, primary, 25*time.Millisecond)
}

func newFollowerEvery(t testing.TB, primary file, interval time.Duration) *follower {
	tool, err := exec.LookPath("litestream")
	if err != nil {
		missingTool(t, "litestream 0.5.10 or later is not on the PATH: micromamba install -c conda-forge litestream")
	}
	dir := t.TempDir()
	f := &follower{t: t, primary: primary, tool: tool, config: filepath.Join(dir, "litestream.yml"), path: copyPath(t), interval: interval}
	config := fmt.Sprintf("dbs: [{path: %q, monitor-interval: %v, replica: {path: %q, sync-interval: %[2]v}}]",
		primary.path, interval, filepath.Join(dir, "backup"))
	require.NoError(t, os.WriteFile(f.config, []byte(config), 0o600))
	spawn(t, exec.Command(tool, "replicate", "-config", f.config), syscall.SIGKILL)
	eventually(t, func() error { // a follower exits if there is no backup yet
		return exec.Command(tool, "restore", "-config", f.config, "-o", filepath.Join(dir, "trial.db"), primary.path).Run()
	})
	f.start()
	return f
}

func (f *follower) rig() *rig { return f.primary.rig(f, f.path) }
func (f *follower) resume()   { require.NoError(f.t, f.process.Signal(syscall.SIGCONT)) }

// pause stops the follower between two writes, so that its file is stale rather than locked.
func (f *follower) pause() {
	eventually(f.t, func() error {
		require.NoError(f.t, f.process.Signal(syscall.SIGSTOP))
		_, err := syscall.Wait4(f.process.Pid, nil, syscall.WUNTRACED, nil)
		require.NoError(f.t, err)
		db, err := sql.Open("sqlite", "file:"+f.path+"?mode=ro")
		require.NoError(f.t, err)
		defer db.Close()
		if _, err = db.Exec(`SELECT count(*) FROM notes`); err != nil {
			f.resume()
		}
		return err
	})
}

func (f *follower) start() {
	cmd := exec.Command(f.tool, "restore", "-config", f.config, "-f", "-follow-interval", f.interval.String(), "-o", f.path, f.primary.path)
	f.process = spawn(f.t, cmd, syscall.SIGTERM)
	eventually(f.t, func() error {
		_, err := os.Stat(f.path)
		return err
	})
}

func (f *follower) stop() {
	f.process.stop()
	require.NoError(f.t, os.Remove(f.path))
}
