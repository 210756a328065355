// Package examples_test checks the README and the docs: the Go programs that they show, and their links.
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

	"github.com/stretchr/testify/assert"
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

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(string(text), "")
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	seen := map[string]int{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ +(.*\S)`).FindAllStringSubmatch(prose(t, page), -1) {
		name := regexp.MustCompile(`[^\pL\pN_ -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		name = strings.ReplaceAll(name, " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func TestLinksInTheDocsLeadToFilesAndHeadings(t *testing.T) {
	t.Parallel()
	linked := map[string]bool{}
	var pages []string
	for _, pattern := range []string{"../*.md", "../*/*.md", "*/*.md"} {
		found, err := filepath.Glob(pattern)
		require.NoError(t, err)
		pages = append(pages, found...)
	}
	for _, page := range pages {
		text := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(prose(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^)\s]+)`).FindAllStringSubmatch(text, -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			target := page
			file, anchor, _ := strings.Cut(link[1], "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			linked[target] = linked[target] || filepath.Dir(page) == ".."
			if _, err := os.Stat(target); assert.NoError(t, err, "%s links to %s", page, link[1]) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
	manual, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, manual)
	for _, page := range manual {
		assert.True(t, linked[page], "the README does not link to %s", page)
	}
}
