//go:build unix

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const anyPort = "127.0.0.1:0"

func TestTokenIsMadeOnceKeptPrivateAndRequired(t *testing.T) {
	r := newRig(t, heldConfig)
	var servers []*process
	for range 3 {
		servers = append(servers, r.start(r.command("selfhost", "serve", "--listen", anyPort)))
	}
	for _, server := range servers {
		url := server.url()
		token := strings.TrimSpace(r.read("laneway.db-token"))
		require.GreaterOrEqual(t, len(token), 26)
		assert.Equal(t, http.StatusOK, r.status(url+"/api/jobs", token))
		assert.Equal(t, http.StatusUnauthorized, r.status(url+"/api/jobs", "wrong"))
		assert.NotContains(t, server.stderr.String()+server.stdout.String(), token)
	}
	path := filepath.Join(r.dir, "laneway.db-token")
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	drafts, err := filepath.Glob(path + ".*")
	require.NoError(t, err)
	assert.Empty(t, drafts)

	require.NoError(t, os.Chmod(path, 0o644))
	exposed := r.start(r.command("selfhost", "serve", "--listen", anyPort))
	assert.Equal(t, exitFailure, exposed.wait())
	assert.Contains(t, exposed.stderr.String(), "other users can read")
}

func TestStandByWaitsForItsAddress(t *testing.T) {
	r := newRig(t, heldConfig)
	r.env = append(r.env, "LANEWAY_TOKEN=a-token-for-this-test")
	first := r.serve("--listen", anyPort, "--only", "held")
	url := first.url()
	second := r.serve("--listen", strings.TrimPrefix(url, "http://"))
	second.untilSaid("another process has the address")
	r.run("enqueue", "quick", "--wait") // it runs jobs meanwhile

	// One that is still waiting can be stopped.
	third := r.serve("--listen", strings.TrimPrefix(url, "http://"))
	third.signal(syscall.SIGTERM)
	assert.Zero(t, third.wait())

	first.signal(syscall.SIGKILL)
	assert.Equal(t, url, second.url())
	assert.Equal(t, http.StatusOK, r.status(url+"/api/jobs/1", "a-token-for-this-test"))
}

func TestServerWithNoConfigShowsAGoProgramsQueue(t *testing.T) {
	r := newRig(t, "")
	require.NoError(t, os.Remove(filepath.Join(r.dir, "laneway.yaml")))
	require.Zero(t, r.start(r.command("goprogram")).wait())
	r.run("enqueue", "--db", "app.db", "send_welcome")
	server := r.serve("--db", "app.db", "--listen", anyPort)
	assert.Equal(t, http.StatusOK, r.status(server.url()+"/api/jobs/1", strings.TrimSpace(r.read("app.db-token"))))
	server.signal(syscall.SIGTERM)
	assert.Zero(t, server.wait())
}

func TestCommandsInheritNeitherTokenNorSecrets(t *testing.T) {
	r := newRig(t, `
workers:
  show: {feature_category: test, command: [env]}
  hook: {feature_category: test, url: "http://127.0.0.1:9/", secret_env: HOOK_SECRET}
  base: {feature_category: test, secret_env: BASE_SECRET}
  heir: {extends: base, url: "http://127.0.0.1:9/"}
`)
	const secret = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldA=="
	r.env = append(r.env, "LANEWAY_TOKEN=a-token-for-this-test", "HOOK_SECRET="+secret, "BASE_SECRET="+secret, "ORDINARY=kept")
	r.serve("--only", "show", "--listen", anyPort)
	environment := r.run("enqueue", "show", "--wait")
	assert.Contains(t, environment, "ORDINARY=kept\n")
	assert.Contains(t, environment, "LANEWAY_JOB_ID=1\n")
	assert.NotContains(t, environment, "a-token-for-this-test")
	assert.NotContains(t, environment, secret)
}
