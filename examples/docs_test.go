// Package examples_test checks the Go programs that the README and the docs show.
package examples_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/laneway/laneway/scheduler/schedulertest" // so that a change in the library voids a cached result
)

// goFiles returns a page's Go blocks that are whole files.
func goFiles(t *testing.T, page string) (files []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?ms)^```go\r?\n(package .*?)^```").FindAllStringSubmatch(string(text), -1) {
		files = append(files, block[1])
	}
	return files
}

// goWith runs a go command on a package of one file, which it sees as part of this module.
func goWith(t *testing.T, name, source string, command ...string) {
	folder := t.TempDir()
	seen, err := filepath.Abs(filepath.Join("shown", name))
	require.NoError(t, err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {seen: filepath.Join(folder, name)}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(source), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "overlay.json"), overlay, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", append(command, "-overlay", filepath.Join(folder, "overlay.json"), "./shown")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// build returns a program, or for a file of tests, the program that runs them.
func build(t *testing.T, source string) *exec.Cmd {
	program := exec.CommandContext(t.Context(), filepath.Join(t.TempDir(), "shown.exe"))
	program.Dir = filepath.Dir(program.Path)
	if isTest(source) {
		goWith(t, "shown_test.go", source, "test", "-c", "-vet=off", "-o", program.Path)
	} else {
		goWith(t, "shown.go", source, "build", "-o", program.Path)
	}
	return program
}

func isTest(source string) bool { return strings.Contains(source, "\nfunc Test") }

func TestReadmesProgramRunsItsJob(t *testing.T) {
	t.Parallel()
	files := goFiles(t, "../README.md")
	require.NotEmpty(t, files)
	output, err := build(t, files[0]).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "welcome, user 7\n")
	require.Contains(t, string(output), "lane=external")
}

func TestWholeFilesInTheDocsCompileAndTheirTestsPass(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range pages {
		for i, source := range goFiles(t, page) {
			found++
			t.Run(fmt.Sprintf("%s/%d", filepath.Base(page), i+1), func(t *testing.T) {
				if program := build(t, source); isTest(source) {
					output, err := program.CombinedOutput()
					require.NoError(t, err, "%s", output)
				}
			})
		}
	}
	require.NotZero(t, found)
}
