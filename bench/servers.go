package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/laneway/laneway/bench/internal/trial"
)

// A server is a PostgreSQL or a Redis on loopback, for one run.
type server struct {
	cmd   *exec.Cmd
	url   string
	kill  context.CancelFunc
	ended chan struct{}
}

// startServer starts what the engine needs on the data in dir. For SQLite that is nothing.
func (b *bench) startServer(ctx context.Context, spec trial.Spec, dir string) (*server, error) {
	if spec.Engine != trial.RiverPostgres && !usesRedis(spec.Engine) {
		return nil, nil
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s := &server{ended: make(chan struct{})}
	ctx, s.kill = context.WithCancel(ctx)
	if spec.Engine == trial.RiverPostgres {
		s.url = "postgres://bench:" + b.password + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
		s.cmd, err = b.postgres(ctx, spec, dir, port)
	} else {
		s.url = "redis://:" + b.password + "@127.0.0.1:" + port
		s.cmd = b.redis(ctx, dir, port, spec.Engine == trial.SidekiqAlways)
	}
	if err == nil {
		err = s.start()
	}
	if err != nil {
		s.kill()
		return nil, err
	}
	return s, nil
}

func (b *bench) postgres(ctx context.Context, spec trial.Spec, dir, port string) (*exec.Cmd, error) {
	settings := []string{"listen_addresses=127.0.0.1", "port=" + port, "unix_socket_directories=", "max_wal_size=4GB", "jit=off"}
	if spec.Backlog > 0 { // elsewhere it would only add to the idle memory
		settings = append(settings, "shared_buffers=1GB")
	}
	if spec.Role == trial.Seed {
		if err := b.initCluster(ctx, dir); err != nil {
			return nil, err
		}
		// A seed is copied for every run, so its WAL is kept short.
		settings = append(settings, "fsync=off", "max_wal_size=64MB")
	}
	arguments := []string{"-D", filepath.Join(dir, "data")}
	for _, setting := range settings {
		arguments = append(arguments, "-c", setting)
	}
	// On SIGQUIT PostgreSQL ends its backends and frees its shared memory; on SIGKILL it could not.
	cmd := command(ctx, syscall.SIGQUIT, filepath.Join(b.postgresBin, "postgres"), arguments...)
	return cmd, dropRoot(cmd, dir)
}

func (b *bench) initCluster(ctx context.Context, dir string) error {
	passwordFile := filepath.Join(dir, "password")
	if err := os.WriteFile(passwordFile, []byte(b.password), 0o644); err != nil { // the folder is private
		return err
	}
	cmd := command(ctx, syscall.SIGKILL, filepath.Join(b.postgresBin, "initdb"), "--pgdata", filepath.Join(dir, "data"),
		"--username=bench", "--auth=scram-sha-256", "--pwfile", passwordFile, "--encoding=UTF8", "--locale=C", "--no-sync")
	if err := dropRoot(cmd, dir, passwordFile); err != nil {
		return err
	}
	_, err := output(cmd)
	return err
}

// redis reads its settings from standard input, which keeps the password off the command line.
func (b *bench) redis(ctx context.Context, dir, port string, always bool) *exec.Cmd {
	settings := "bind 127.0.0.1\nport " + port + "\nrequirepass " + b.password + "\n"
	if always {
		settings += "appendonly yes\nappendfsync always\nsave \"\"\n"
	}
	cmd := command(ctx, syscall.SIGKILL, "redis-server", "-")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(settings)
	return cmd
}

// start returns once the server's log says that it is ready, which both say in the same words.
func (s *server) start() error {
	log, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	s.cmd.Stderr = s.cmd.Stdout
	if err := s.cmd.Start(); err != nil {
		return err
	}
	ready := make(chan struct{}, 1)
	var last string
	go func() {
		defer close(s.ended)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			if last = lines.Text(); strings.Contains(strings.ToLower(last), "ready to accept connections") {
				select {
				case ready <- struct{}{}:
				default:
				}
			}
		}
		err = s.cmd.Wait()
	}()
	select {
	case <-ready:
		return nil
	case <-s.ended:
		return errors.Join(fmt.Errorf("%s did not start: %s", s.cmd.Args[0], last), err)
	}
}

// address returns where the database in dir is reached.
func (s *server) address(dir string) string {
	if s == nil {
		return filepath.Join(dir, "queue.db")
	}
	return s.url
}

// save has the server write everything out and end, which both do on SIGINT.
func (s *server) save() error {
	if s == nil {
		return nil
	}
	if err := s.cmd.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	if <-s.ended; !s.cmd.ProcessState.Success() {
		return fmt.Errorf("%s did not shut down cleanly: %s", s.cmd.Args[0], s.cmd.ProcessState)
	}
	return nil
}

func (s *server) stop() {
	if s != nil {
		s.kill()
		<-s.ended
	}
}

func freePort() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}
