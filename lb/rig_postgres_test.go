//go:build unix

package lb_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/lb"
)

// server is one PostgreSQL server on loopback.
type server struct {
	t         testing.TB
	dir, port string
	owner     *syscall.Credential // PostgreSQL refuses to run as root
	process   process
	admin     *sqlx.DB
	app       *sql.DB // as a role with only the privilege that the manual asks for
}

func newServer(t testing.TB) *server {
	postgresTool(t, "postgres")
	dir, err := os.MkdirTemp("", "laneway-postgres") // the parent of t.TempDir is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &server{t: t, dir: dir}
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		require.NoError(t, os.Chown(dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return s
}

func postgresTool(t testing.TB, name string) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	path, err := exec.LookPath(name)
	if err != nil {
		missingTool(t, "PostgreSQL's server is not installed: apt-get install postgresql")
	}
	return path
}

func (s *server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(postgresTool(s.t, name), append([]string{"-D", s.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func (s *server) create(tool string, args ...string) {
	output, err := s.command(tool, append(args, "--no-sync")...).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	s.port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	require.NoError(s.t, listener.Close())
	s.admin, s.app = sqlx.NewDb(s.connect("postgres"), "pgx"), s.connect("app")
	s.start()
}

func (s *server) connect(role string) *sql.DB {
	db, err := sql.Open("pgx", "postgres://"+role+"@127.0.0.1:"+s.port+"/postgres?sslmode=disable")
	require.NoError(s.t, err)
	db.SetMaxIdleConns(32)
	s.t.Cleanup(func() { _ = db.Close() })
	return db
}

func newPrimary(t testing.TB) *server {
	s := newServer(t)
	s.create("initdb", "--username=postgres", "--auth=trust", "--no-locale", "--wal-segsize=1")
	s.exec(`CREATE ROLE app LOGIN IN ROLE pg_read_all_stats`, `CREATE ROLE plain LOGIN`, createNotes, `GRANT ALL ON notes TO app, plain`)
	return s
}

func (s *server) newStandby() *server {
	standby := newServer(s.t)
	standby.create("pg_basebackup", "-R", "--checkpoint=fast", "-h", "127.0.0.1", "-p", s.port, "-U", "postgres")
	return standby
}

func (s *server) start() {
	cmd := s.command("postgres", "-h", "127.0.0.1", "-p", s.port, "-k", "", "-F", "--shared_buffers=16MB",
		"--autovacuum=off", "--wal_keep_size=256MB", "--wal_retrieve_retry_interval=50ms")
	s.process = spawn(s.t, cmd, syscall.SIGQUIT)
	eventually(s.t, func() error {
		_, err := s.admin.Exec(`SELECT 1`)
		return err
	})
}

// stop is an immediate shutdown, which to clients is a crash.
func (s *server) stop() { s.process.stop() }

func (s *server) pause() {
	s.exec(`SELECT pg_wal_replay_pause()`)
	s.await(`pg_get_wal_replay_pause_state() = 'paused'`)
}

func (s *server) resume() { s.exec(`SELECT pg_wal_replay_resume()`) }

// freeze stops the server's processes where they are, with their sockets open.
func (s *server) freeze() (thaw func()) {
	var pids []int
	require.NoError(s.t, s.admin.Select(&pids, `SELECT pid FROM pg_stat_activity WHERE usename = 'app'`))
	signal := func(sig syscall.Signal) {
		for _, pid := range append(pids, s.process.Pid) {
			_ = syscall.Kill(pid, sig)
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	s.t.Cleanup(thaw)
	return thaw
}

func (s *server) exec(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		_, err := s.admin.Exec(statement)
		require.NoError(s.t, err, statement)
	}
}

func (s *server) await(condition string) {
	s.t.Helper()
	eventually(s.t, func() error {
		var holds bool
		if err := s.admin.Get(&holds, `SELECT `+condition); err != nil || !holds {
			return errors.Join(err, fmt.Errorf("not yet %s", condition))
		}
		return nil
	})
}

type cluster struct{ primary, standby *server }

func newCluster(t testing.TB) cluster {
	primary := newPrimary(t)
	return cluster{primary, primary.newStandby()}
}

func (c cluster) rig() *rig {
	return &rig{
		replication: c.standby,
		primary:     c.primary.app,
		database:    func(name string) lb.Database { return lb.Postgres(name, c.primary.app, c.standby.app) },
		onReplica:   `pg_is_in_recovery()`,
	}
}
