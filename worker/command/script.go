//go:build unix

package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// firstLine returns "" for a file that cannot be read: a binary can run without that.
func firstLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return line
}

// interpreterOf returns the words of the #! line that a script begins with.
func interpreterOf(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	if interpreter, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(interpreter)
	}
	return nil
}

// checkSaved refuses what Windows editors add to a script, which neither the kernel nor a shell skips.
func checkSaved(path, line string) error {
	switch {
	case strings.HasPrefix(line, "\ufeff"):
		return fmt.Errorf("script %q begins with a byte-order mark; save it as UTF-8 without one", path)
	case strings.HasSuffix(line, "\r"):
		return fmt.Errorf("script %q has Windows line endings; save it with LF endings", path)
	}
	return nil
}

// checkInterpreter explains the faults in a #! line, for which the kernel only says "no such file".
func (p *program) checkInterpreter(path string) error {
	line := firstLine(path)
	words := interpreterOf(strings.TrimPrefix(line, "\ufeff"))
	if len(words) == 0 {
		return nil
	}
	if err := checkSaved(path, line); err != nil {
		return err
	}
	if missing(p.absolute(words[0])) {
		return fmt.Errorf("script %q needs %q, which does not exist; install it, or change the #! line", path, words[0])
	}
	throughEnv := len(words) == 2 && filepath.Base(words[0]) == "env" && !strings.ContainsAny(words[1], "/=") && words[1][0] != '-'
	if throughEnv && p.executableInPath(words[1]) == "" {
		return fmt.Errorf("script %q needs %q, which is not in PATH; install it, or change the #! line", path, words[1])
	}
	return nil
}

// checkFormat refuses a text file with no #! line. Only a shell would run it, and a list has none.
func checkFormat(path string) error {
	line := strings.TrimSpace(firstLine(path))
	// The line must be long enough to tell it from the magic number of a binary.
	if len(line) < 5 || strings.HasPrefix(line, "#!") || strings.ContainsFunc(line, func(r rune) bool {
		return r == unicode.ReplacementChar || unicode.IsControl(r) && r != '\t'
	}) {
		return nil
	}
	return fmt.Errorf("script %q has no #! line; begin it with one such as #!/bin/sh", path)
}

// checkOperand looks for the script of a command such as "python3 job.py". It goes by the
// interpreter and the file's ending together, since any other argument may be anything.
func (p *program) checkOperand(argv []string) error {
	if len(argv) < 2 || strings.HasPrefix(argv[1], "-") {
		return nil
	}
	script, path := argv[1], p.absolute(argv[1])
	switch strings.TrimRight(filepath.Base(argv[0]), "0123456789.") + " " + filepath.Ext(script) {
	case "sh .sh", "bash .sh", "dash .sh", "zsh .sh":
		// Some shells also look for it in PATH.
		if missing(path) && !strings.Contains(script, "/") && slices.ContainsFunc(p.candidates(script), present) {
			return nil
		}
		if err := checkSaved(path, firstLine(path)); err != nil {
			return err
		}
	case "python .py", "node .js", "node .mjs", "node .cjs", "ruby .rb", "perl .pl", "php .php":
	default:
		return nil
	}
	if missing(path) {
		return fmt.Errorf("script %q does not exist", path)
	}
	return nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func present(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
