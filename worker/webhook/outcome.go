package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/laneway/laneway/worker"
)

// maxRetryAfter keeps a receiver's mistake from shelving a job for good.
const maxRetryAfter = 24 * time.Hour

// outcome turns an answer into a handler's result.
func outcome(host string, response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	// The status line's own text is the receiver's, and could say anything.
	err := fmt.Errorf("%s answered %s", host, strings.TrimSpace(strconv.Itoa(code)+" "+http.StatusText(code)))
	switch {
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 == 5:
		if wait := retryAfter(response.Header, time.Now()); wait > 0 {
			return worker.RetryAfter(wait, err)
		}
		return err
	case code/100 == 3:
		return worker.Permanent(fmt.Errorf("%w; redirects are not followed, so give the final address as the url", err))
	default:
		return worker.Permanent(err)
	}
}

// retryAfter returns the wait that a receiver asks for, in seconds or as a date, or 0 if it asks for none.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the receiver's clock, which may differ from ours.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
