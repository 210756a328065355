//go:build unix

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const serviceUser = 65534

func TestTokenThatRootMakesBelongsToTheDatabasesOwner(t *testing.T) {
	r := newRig(t, heldConfig)
	r.run("enqueue", "quick")
	if os.Geteuid() != 0 || os.Chown(filepath.Join(r.dir, "laneway.db"), serviceUser, serviceUser) != nil {
		t.Skip("only root can give a file away")
	}
	r.run("serve", "--drain", "--listen", anyPort)
	var token syscall.Stat_t
	require.NoError(t, syscall.Stat(filepath.Join(r.dir, "laneway.db-token"), &token))
	assert.EqualValues(t, serviceUser, token.Uid)
}

// This is where sudo -u leaves a command: in the home of the user who typed it.
func TestNamedDatabaseIsReachedFromAFolderThatTheUserCannotSearch(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can search every folder")
	}
	r := newRig(t, heldConfig)
	r.run("enqueue", "quick")
	closed := t.TempDir()
	cmd := r.command("sh", "-c", `chmod 0 . && selfhost jobs list --db "$1"; chmod 700 "$2"`, "sh", filepath.Join(r.dir, "laneway.db"), closed)
	cmd.Dir = closed
	list := r.start(cmd)
	require.Zero(t, list.wait())
	assert.Contains(t, list.stdout.String(), "quick")
}
