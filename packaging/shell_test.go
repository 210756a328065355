// Package packaging_test checks what users get: the archive, the installed binary and the library.
package packaging_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/laneway/laneway"

// A shell runs programs in a folder, with additions to the environment.
type shell struct {
	t      *testing.T
	folder string
	env    []string
}

func checkout(t *testing.T) shell {
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	// The go command caches a test's result until a folder or a file that it has opened itself changes.
	require.NoError(t, filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	}))
	return shell{t: t, folder: root}
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

// run returns the standard output of a program that must succeed.
func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Dir = s.folder
	// A git hook's or a developer's own settings would point the programs at other files.
	command.Env = append(slices.DeleteFunc(command.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LANEWAY_") || strings.HasPrefix(variable, "GIT_")
	}), s.env...)
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	require.NoError(s.t, err, "%s\n%s%s", command, output, &complaints)
	return string(output)
}
