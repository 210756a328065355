package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"text/template"
)

//go:embed starter.yaml.tmpl
var starter string

type initCmd struct{}

func (*initCmd) Help() string {
	return `It writes laneway.yaml, or the file that --config names, and never overwrites one.

Examples:

  selfhost init
  selfhost init --config jobs/laneway.yaml`
}

// starterFor returns the starter config for an operating system. Windows has no command workers.
func starterFor(goos string) (string, error) {
	var text strings.Builder
	err := template.Must(template.New("").Parse(starter)).Execute(&text, goos != "windows")
	return text.String(), err
}

// shellWord quotes text that a shell would not take as one word, as it stands.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (*initCmd) Run(a *app) error {
	text, err := starterFor(runtime.GOOS)
	if err != nil {
		return err
	}
	path := cmp.Or(a.configPath(), defaultConfig)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, and is left as it is; name another file with --config", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	a.print(struct {
		Config string `json:"config"`
	}{path}, "wrote %s", path)
	if !a.JSON {
		flag := ""
		if path != defaultConfig {
			flag = " --config " + shellWord(path)
		}
		a.note("Start the server:      selfhost serve%s", flag)
		a.note(`In another terminal:   selfhost enqueue%s hello '{"name": "Ada"}' --wait`, flag)
	}
	return nil
}
