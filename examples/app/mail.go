package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

type message struct {
	Key               string // messages with the same key are delivered once
	To, Subject, Body string
}

// A mailer is where the client of a mail service would go.
type mailer interface {
	send(ctx context.Context, m message) error
}

// An outbox is a folder that stands in for a mail service, so that the example sends nothing anywhere.
type outbox string

func (o outbox) send(_ context.Context, m message) error {
	text := fmt.Appendf(nil, "From: album@example.com\r\nTo: %s\r\nSubject: %s\r\n\r\n%s\r\n", m.To, m.Subject, m.Body)
	return os.WriteFile(filepath.Join(string(o), m.Key+".eml"), text, 0o600)
}
