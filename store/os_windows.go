package store

import (
	"os"

	"golang.org/x/sys/windows"
)

// lockExclusively takes the lock that flock probes for: the file's first byte.
func lockExclusively(file *os.File) error {
	return windows.LockFileEx(windows.Handle(file.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, new(windows.Overlapped))
}

// share has nothing to do, because a new path inherits its folder's access list.
func (*DB) share(string, os.FileMode) {}
