//go:build unix

package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// resolve finds at start-up the faults that would otherwise fail every job.
func resolve(spec Spec) (*program, error) {
	dir, err := filepath.Abs(spec.Dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the command cannot run in %q: there is no such folder", dir)
	}
	for i, pair := range spec.Env {
		if strings.Index(pair, "=") < 1 {
			return nil, fmt.Errorf("entry %d of the command's environment must have the form NAME=value", i+1)
		}
	}
	if strings.Contains(strings.Join(slices.Concat(spec.Argv, spec.Env), "")+spec.Shell, "\x00") {
		return nil, errors.New("the command or its environment has a NUL character, which no program can be given")
	}

	p := &program{dir: dir, env: slices.Clone(spec.Env), hide: slices.Clone(spec.Hide)}
	switch {
	case len(spec.Argv) > 0 && spec.Shell != "":
		return nil, errors.New("the command has both Argv and Shell; set only one")
	case len(spec.Argv) > 0 && spec.Argv[0] != "":
		p.argv = slices.Clone(spec.Argv)
		p.path, err = p.find(spec.Argv[0])
		if err != nil && strings.Contains(spec.Argv[0], " ") {
			err = fmt.Errorf("%w; in a list, each argument is an item of its own", err)
		} else if err == nil {
			err = cmp.Or(checkFormat(p.path), p.checkOperand(spec.Argv))
		}
	case strings.TrimSpace(spec.Shell) != "":
		p.path, p.argv = shell, []string{"sh", "-c", "--", spec.Shell}
		err = p.checkShell(spec.Shell)
	default:
		return nil, errors.New("the command is empty; give a program and its arguments, or a line for the shell")
	}
	return p, err
}

// find returns the path of a program, as the command's folder and PATH give it.
func (p *program) find(name string) (string, error) {
	if strings.Contains(name, "/") {
		path := p.absolute(name)
		return path, p.checkProgram(path)
	}
	if path := p.executableInPath(name); path != "" {
		return path, p.checkProgram(path)
	}
	if _, err := os.Stat(p.absolute(name)); err == nil {
		return "", fmt.Errorf("command %q is not in PATH; for the file in %q, write %q", name, p.dir, "./"+name)
	}
	return "", fmt.Errorf("command %q is not in PATH; install it, or give its path", name)
}

// candidates returns the paths that the command's PATH gives for a name.
func (p *program) candidates(name string) (paths []string) {
	var search string
	for _, pair := range p.command(context.Background(), shell).Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		paths = append(paths, p.absolute(filepath.Join(dir, name)))
	}
	return paths
}

// executableInPath returns "" if there is none.
func (p *program) executableInPath(name string) string {
	for _, candidate := range p.candidates(name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

func (p *program) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.dir, path)
}

func (p *program) checkProgram(path string) error {
	switch _, err := exec.LookPath(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("command %q does not exist", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("command %q is not executable by this user; try chmod +x", path)
	case err != nil:
		return fmt.Errorf("command %q cannot run: %w", path, errors.Unwrap(err))
	}
	return p.checkInterpreter(path)
}

// checkShell checks a script's syntax, and its first command where that is a plain word. It runs none of it.
func (p *program) checkShell(script string) error {
	if words := interpreterOf(script); len(words) > 0 && filepath.Base(words[len(words)-1]) != "sh" && filepath.Base(words[0]) != "sh" {
		return fmt.Errorf("a command that is text always runs through %s, so its #! line would be ignored; save it as a file, and name that", shell)
	}
	ctx := context.Background()
	if said, err := p.command(ctx, shell, "-n", "-c", "--", script).CombinedOutput(); err != nil {
		if len(said) == 0 {
			return fmt.Errorf("check the command with %s: %w", shell, err)
		}
		return fmt.Errorf("the command is not valid for %s: %.300q", shell, bytes.TrimSpace(said))
	}
	// "name () {" defines a function, and "a || b" expects that a may be missing.
	first := regexp.MustCompile(`^\s*([\pL\pN_./+-]+)[ \t]*($|[\n;&|]|[ \t][^( \t])`).FindStringSubmatch(script)
	if first == nil || strings.Contains(script, "||") {
		return nil
	}
	name := first[1]
	if words := regexp.MustCompile(`^\s*\S+[ \t]+([\pL\pN_./+-]+)($|[\s;&|])`).FindStringSubmatch(script); words != nil {
		if err := p.checkOperand([]string{name, words[1]}); err != nil {
			return err
		}
	}
	if !strings.Contains(name, "/") && p.command(ctx, shell, "-c", `command -v -- "$1"`, "sh", name).Run() == nil {
		return nil // the shell also knows its keywords and built-ins
	}
	_, err := p.find(name)
	return err
}
