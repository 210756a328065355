//go:build !unix

package main

import "os"

// giveToOwnerOf has nothing to do where a file inherits its folder's permissions.
func giveToOwnerOf(string, *os.File) error { return nil }
