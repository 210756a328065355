package main

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pipeListener accepts connections in memory, whose deadlines go by synctest's clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestServerHangsUpOnClientsThatHoldAConnection(t *testing.T) {
	const start = "GET / HTTP/1.1\r\nHost: laneway\r\n"
	for name, c := range map[string]struct {
		first, eachSecond string
		answer            string
		held              time.Duration
	}{
		"silent":            {held: 10 * time.Second},
		"trickling headers": {first: start, eachSecond: "More: to come\r\n", held: 10 * time.Second},
		"idle":              {first: start + "\r\n", answer: "404 Not Found", held: 2 * time.Minute},
		"slow second time":  {first: start + "\r\n" + start, answer: "404 Not Found", held: 10 * time.Second},
		"huge headers":      {first: start + "Big: " + strings.Repeat("x", 100<<10), answer: "431 Request Header"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, listener := newHTTPServer(http.NotFoundHandler(), slog.New(slog.DiscardHandler)), make(pipeListener)
				go func() { _ = server.Serve(listener) }() // until Close
				defer server.Close()
				client, accepted := net.Pipe()
				defer client.Close()
				listener <- accepted

				sent := make(chan struct{})
				go func() {
					defer close(sent)
					for _, err := io.WriteString(client, c.first); err == nil && c.eachSecond != ""; time.Sleep(time.Second) {
						_, err = io.WriteString(client, c.eachSecond)
					}
				}()
				began := time.Now()
				require.NoError(t, client.SetDeadline(began.Add(time.Hour)))
				answer, err := io.ReadAll(client)
				held := time.Since(began)
				<-sent
				require.NoError(t, err, "the connection is still open")
				assert.Contains(t, string(answer), c.answer)
				assert.InDelta(t, c.held.Seconds(), held.Seconds(), 1)
			})
		})
	}
}
