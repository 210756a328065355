// Package webhook runs each of a worker's jobs by posting its JSON to a URL,
// signed as the Standard Webhooks specification says.
//
// A 2xx answer is done. 408, 429, 5xx and network errors are retried, after the time in
// Retry-After if there is one. Any other status is a permanent failure. Redirects are not followed.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/laneway/laneway/worker"
)

const (
	// maxAnswer bounds a response's headers, and how much of its body is read.
	maxAnswer = 64 << 10
	// bodyWait bounds the wait for a body. The status has settled the outcome by then.
	bodyWait = 2 * time.Second
	// idleConnections lets a worker that fills a large lane keep its connections between jobs.
	idleConnections = 128
)

// Spec says where to post.
type Spec struct {
	// URL is an http or https address. A user and password in it are sent as basic authentication.
	URL string
	// Secret is the signing key in base64, with or without the prefix whsec_. If it is empty, requests are not signed.
	Secret string
}

// New returns a handler that posts once for each attempt, and keeps the start of the answer as the job's output.
// Errors name the URL's host alone, since the rest of it may be secret.
func New(spec Spec) (func(context.Context, *worker.RawJob) error, error) {
	to, err := parseAddress(spec.URL)
	if err != nil {
		return nil, err
	}
	s := &sender{to: to, transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        time.Minute,
		TLSHandshakeTimeout:    30 * time.Second,
		MaxResponseHeaderBytes: maxAnswer,
	}}
	if spec.Secret != "" {
		if s.signer, err = standardwebhooks.NewWebhook(strings.TrimSpace(spec.Secret)); err != nil {
			return nil, errors.New(`the webhook secret must be base64, with or without whsec_ before it; make one with: echo "whsec_$(openssl rand -base64 32)"`)
		}
	}
	return s.send, nil
}

type sender struct {
	to     address
	signer *standardwebhooks.Webhook // nil without a secret
	// A bare transport follows no redirects and, unlike a client, does not put the URL in its errors.
	transport *http.Transport
}

func (s *sender) send(ctx context.Context, job *worker.RawJob) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	request, err := s.request(ctx, job)
	if err != nil {
		return s.to.failure(err)
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return s.to.failure(err)
	}
	defer response.Body.Close()

	defer time.AfterFunc(bodyWait, hangUp).Stop()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // a broken body does not undo the status
	job.SetOutput(s.to.redact(strings.ToValidUTF8(string(body), "?")))
	return outcome(s.to.url.Host, response)
}

func (s *sender) request(ctx context.Context, job *worker.RawJob) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.to.url.String(), bytes.NewReader(job.Args))
	if err != nil {
		return nil, err
	}
	if user := s.to.url.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}

	// Receivers drop repeats by this id. The time tells apart the jobs that have one id in different databases.
	id := fmt.Sprintf("msg_%d_%d", job.EnqueuedAt.UnixMicro(), job.ID)
	now := time.Now()
	header := request.Header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "Laneway")
	header.Set("Laneway-Job-Id", strconv.FormatInt(job.ID, 10))
	header.Set("Laneway-Worker", job.Worker)
	header.Set("Laneway-Attempt", strconv.Itoa(job.Attempt))
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	// Never sent. It lets net/http post again when the receiver has just closed an idle connection.
	header["Idempotency-Key"] = nil

	if s.signer != nil {
		signature, err := s.signer.Sign(id, now, job.Args)
		if err != nil {
			return nil, err
		}
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return request, nil
}
