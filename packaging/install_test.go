//go:build unix

package packaging_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const release = "v0.0.1"

func slow(t *testing.T) {
	if os.Getenv("LANEWAY_REQUIRE_TOOLS") == "" {
		t.Skip("this builds everything afresh; set LANEWAY_REQUIRE_TOOLS=1 to run it")
	}
}

func (s shell) elsewhere() shell {
	s.folder = s.t.TempDir()
	return s
}

func (s shell) read(name string) []byte {
	content, err := os.ReadFile(filepath.Join(s.folder, name))
	require.NoError(s.t, err)
	return content
}

// runsJobs does what a new user does, in an empty folder.
func runsJobs(t *testing.T, selfhost string) {
	user := shell{t: t}.elsewhere()
	require.Equal(t, "selfhost "+release+"\n", user.run(selfhost, "--version"))
	user.run(selfhost, "init")
	user.run(selfhost, "enqueue", "hello", `{"name":"Ada"}`)
	user.run(selfhost, "serve", "--drain")

	var job struct{ State, Output string }
	require.NoError(t, json.Unmarshal([]byte(user.run(selfhost, "jobs", "show", "1", "--json")), &job))
	require.Equal(t, "done", job.State)
	require.Contains(t, job.Output, `{"name":"Ada"}`)
}

func TestSelfhostRunsJobsFromTheArchive(t *testing.T) {
	slow(t)
	dist := shell{t: t}.elsewhere()
	checkout(t).with("DIST="+dist.folder, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH).run("packaging/build.sh", release)

	name := fmt.Sprintf("laneway_%s_%s_%s", release, runtime.GOOS, runtime.GOARCH)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(dist.read(name+".tar.gz")), name), string(dist.read("SHA256SUMS")))
	dist.run("tar", "-xzf", name+".tar.gz")
	require.FileExists(t, filepath.Join(dist.folder, name, "docs", "production.md"))
	runsJobs(t, filepath.Join(dist.folder, name, "selfhost"))
}

// published tags the working tree as a release in a new repository, and returns a shell whose
// go command fetches Laneway from there. All other modules come from this machine's module
// cache, and git may open only files, so the shell reaches no host.
func published(t *testing.T) shell {
	source := checkout(t)
	source.run("go", "mod", "download")
	cache := strings.TrimSpace(source.run("go", "env", "GOMODCACHE"))

	s := shell{t: t}.elsewhere()
	repository := filepath.Join(s.folder, "laneway.git")
	s = s.with("GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+filepath.Join(s.folder, "gitconfig"), "GIT_ALLOW_PROTOCOL=file")
	s.run("git", "config", "--global", "url.file://"+repository+".insteadOf", "https://"+module)
	s.run("git", "init", "--bare", repository)
	git := s.with("GIT_DIR="+repository, "GIT_WORK_TREE="+source.folder)
	git.run("git", "add", "--all")
	git.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--message", "Release")
	git.run("git", "tag", release)

	// With the flags of build.sh, the dependencies are compiled once for both.
	return s.with("GOPRIVATE="+module, "GONOPROXY="+module, "GOPROXY=file://"+filepath.Join(cache, "cache", "download"), "GOSUMDB=off",
		"GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", "GOTOOLCHAIN=local", "GOWORK=off")
}

func TestGoFetchesLanewayFromGit(t *testing.T) {
	slow(t)
	online := published(t)

	t.Run("selfhost runs jobs after go install", func(t *testing.T) {
		user := shell{t: t, env: online.env}.elsewhere()
		user.with("GOBIN="+user.folder).run("go", "install", module+"/cmd/selfhost@latest")
		runsJobs(t, filepath.Join(user.folder, "selfhost"))
	})

	t.Run("a new module runs the README's program", func(t *testing.T) {
		readme := checkout(t).read("README.md")
		get := regexp.MustCompile(`(?m)^go get [^#\n]+`).Find(readme)
		program := regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindSubmatch(readme)
		require.NotNil(t, get)
		require.NotNil(t, program)

		user := shell{t: t, env: online.env}.elsewhere()
		user.run("go", "mod", "init", "example.com/shop")
		user.run("go", strings.Fields(string(get))[1:]...)
		require.NoError(t, os.WriteFile(filepath.Join(user.folder, "main.go"), program[1], 0o600))
		require.Equal(t, "welcome, user 7\n", user.run("go", "run", "."))
	})
}
