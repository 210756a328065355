//go:build unix

package main

import (
	"os"
	"syscall"
)

// giveToOwnerOf hands a file that root made to the owner of path, so that one run under sudo
// does not lock the service's own user out.
func giveToOwnerOf(path string, file *os.File) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var owner syscall.Stat_t
	if err := syscall.Stat(path, &owner); err != nil {
		return &os.PathError{Op: "stat", Path: path, Err: err}
	}
	_ = file.Chown(int(owner.Uid), int(owner.Gid)) // root in a container may lack the right, and can still read the file
	return nil
}
