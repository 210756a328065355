// App is a small photo album that keeps its tables and its queue in one SQLite file.
// See README.md beside this file.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/laneway/laneway/scheduler"
	"github.com/laneway/laneway/scheduler/admin"
	"github.com/laneway/laneway/store"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	data := flag.String("data", "album", "the `folder` for the database and the outbox")
	flag.Parse()
	if err := run(*listen, *data); err != nil {
		log.Fatal(err)
	}
}

func run(listen, data string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	mail := outbox(filepath.Join(data, "outbox"))
	if err := os.MkdirAll(string(mail), 0o700); err != nil {
		return err
	}
	db, err := store.Open(ctx, filepath.Join(data, "album.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	a, err := newApp(ctx, db, mail)
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	base := "http://" + listener.Addr().String()
	dashboard, token := base+"/queue/", os.Getenv("LANEWAY_TOKEN")
	if token == "" {
		token, dashboard = rand.Text(), "set LANEWAY_TOKEN to use it"
		if term.IsTerminal(int(os.Stdout.Fd())) { // the link holds the token, and must not reach a log
			dashboard = admin.LoginLink(base+"/queue", token)
		}
	}
	routes, err := a.routes(token)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	fmt.Printf("album:     %s\ndashboard: %s\n", base, dashboard)

	// Whichever of the two ends first stops the other.
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 3 * time.Minute}
	ended := make(chan error, 2)
	go func() { ended <- scheduler.Run(ctx, db, schedulerConfig(), a.handlers()...) }()
	go func() { ended <- serve(ctx, server, listener) }()
	err = <-ended
	stop()
	return errors.Join(err, <-ended)
}

// serve answers requests until ctx ends, and then gives those under way time to finish.
func serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 8*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}
