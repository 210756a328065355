//go:build unix

package store

import (
	"errors"
	"os"
	"syscall"
)

// lockExclusively takes the lock that flock probes for. That package keeps its descriptor
// to itself, and commands must inherit this one.
func lockExclusively(file *os.File) error {
	for {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// share gives a new path the database's owner and the given permissions, as SQLite does with
// the WAL, so that a command run as root leaves nothing that the service's user cannot open.
func (db *DB) share(path string, access os.FileMode) {
	_ = os.Chmod(path, access)
	if stat, ok := db.file.Sys().(*syscall.Stat_t); ok {
		_ = os.Lchown(path, int(stat.Uid), int(stat.Gid))
	}
}
